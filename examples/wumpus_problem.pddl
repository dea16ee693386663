;  3  .     pit?     .        gold
;  2  .     wumpus?  pit?     pit?
;  1  start .        wumpus?  .
;     a     b        c        d
(define (problem small-cave)
  (:domain cave)
  (:objects a1 b1 c1 d1 a2 b2 c2 d2 a3 b3 c3 d3 - cell)
  (:init
    (at a1) (gold d3)
    (oneof (wumpus b2) (wumpus c1))
    (oneof (pit b3) (pit c2) (pit d2))
    (passage a1 b1) (passage a1 a2)
    (passage b1 a1) (passage b1 c1) (passage b1 b2)
    (passage c1 b1) (passage c1 d1) (passage c1 c2)
    (passage d1 c1) (passage d1 d2)
    (passage a2 b2) (passage a2 a1) (passage a2 a3)
    (passage b2 a2) (passage b2 c2) (passage b2 b1) (passage b2 b3)
    (passage c2 b2) (passage c2 d2) (passage c2 c1) (passage c2 c3)
    (passage d2 c2) (passage d2 d1) (passage d2 d3)
    (passage a3 b3) (passage a3 a2)
    (passage b3 a3) (passage b3 c3) (passage b3 b2)
    (passage c3 b3) (passage c3 d3) (passage c3 c2)
    (passage d3 c3) (passage d3 d2))
  (:goal (rich)))
