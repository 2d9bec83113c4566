# A linear equation, with every entry fitted.
_target_: eqdisc.Linear
order: 1
constant: false
