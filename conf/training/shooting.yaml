# Start, shoot and roll out.
_target_: eqdisc.Shooting
p: null  # the residuals choose it
