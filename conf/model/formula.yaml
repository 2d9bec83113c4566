# Fit the constants of given equations.
_target_: eqdisc.Formula
equations: null
start: null
guesses: null
bounds: null
by_run: null
remainder: null  # sindy or relu_mlp; with options of its own, +model@model.remainder=sindy
