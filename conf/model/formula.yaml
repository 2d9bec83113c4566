# Fit the constants of given equations. +model@model.remainder=sindy adds a model of what they leave out.
_target_: eqdisc.Formula
equations: null
start: null
guesses: null
bounds: null
by_run: null
remainder: null
