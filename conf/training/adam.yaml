# Gradient descent through rollouts. null leaves an option at its default.
defaults:
  - _self_
  - optimizer: null
  - scheduler: null
  - solver: rk4
  - gradient: direct
  - window: medium

_target_: eqdisc.Adam
steps: null
lr: 0.01
warmup: 0.96
optimizer: null
scheduler: null
rtol: 1.0e-5
atol: 1.0e-7
p: 2.0
q: null
batch: 512
starts: null
