# Fit the constants of given equations.
_target_: eqdisc.Formula
equations: null
measured: null
start: null
begins: null
jumps: null
guesses: null
bounds: null
by_run: null
varies: null
process_noise: false
discrete: false
remainder: null  # sindy or relu_mlp; with options of its own, +model@model.remainder=sindy
