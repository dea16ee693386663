if exists("b:current_syntax")
  finish
endif

syntax keyword masaStatement labels label signal const cost def assume safety recovering task reach_avoid budget pctl test
syntax keyword masaOperator F G H O R S U W WX X Y always and atmostone eventually historically iff implies initially never next not once oneof or previously release since until
syntax keyword masaTruth true false
syntax keyword masaReading obs info action reward terminated truncated
syntax match masaSoft /\v<(signals|period|import|forall|exists)>\ze\s+(\k|")/
syntax match masaClause /\v<(in|reach|avoid|within|expect|violated|at|satisfied|unsatisfied)>(\(|\s*\=)@!/
syntax match masaFunction /\v<(abs|sqrt|sin|cos|tan|exp|log|tanh|floor|ceil|isnan|min|max|sum|norm|any|all|count|prev|rise|fall|round|atan2|clip|where)>\ze\s*\(/
syntax match masaNumber /\v<\d[0-9_]*(\.\d+)?([eE][-+]?\d+)?((ms|s|min)>)?/
syntax match masaField /\v\.@<!\.\h\k*/
syntax match masaQuoted /"[^"]*"\?/
syntax match masaComment /\v(#|\/\/).*/

highlight default link masaStatement Statement
highlight default link masaOperator Keyword
highlight default link masaTruth Boolean
highlight default link masaReading Identifier
highlight default link masaSoft Keyword
highlight default link masaClause Keyword
highlight default link masaFunction Function
highlight default link masaNumber Number
highlight default link masaQuoted String
highlight default link masaComment Comment

let b:current_syntax = "masa"
