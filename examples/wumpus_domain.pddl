; A dark cave. Nothing stops the explorer from walking into the wumpus or a pit: only a spec forbids it.
(define (domain cave)
  (:requirements :typing :negative-preconditions :disjunctive-preconditions :existential-preconditions
                 :conditional-effects :contingent)
  (:types cell)
  (:predicates (at ?c - cell) (passage ?from ?to - cell) (gold ?c - cell) (wumpus ?c - cell) (pit ?c - cell)
               (probed ?c - cell) (stench ?c - cell) (breeze ?c - cell) (dead) (rich))

  (:action walk
    :parameters (?from ?to - cell)
    :precondition (and (at ?from) (passage ?from ?to) (not (dead)))
    :effect (and (not (at ?from)) (at ?to) (when (or (wumpus ?to) (pit ?to)) (dead))))

  ; Tells whether the wumpus, and whether a pit, is one step away, but not in which direction.
  (:action probe
    :parameters (?c - cell)
    :precondition (and (at ?c) (not (dead)))
    :effect (and (probed ?c)
                 (when (exists (?near - cell) (and (passage ?c ?near) (wumpus ?near))) (stench ?c))
                 (when (exists (?near - cell) (and (passage ?c ?near) (pit ?near))) (breeze ?c)))
    :observe (and (stench ?c) (breeze ?c)))

  (:action grab
    :parameters (?c - cell)
    :precondition (and (at ?c) (gold ?c) (not (dead)))
    :effect (rich)))
