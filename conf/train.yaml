# `eqdisc train`: fit a model to a built-in system.
defaults:
  - common
  - model: relu_mlp
  - training: shooting
  - noise: bounded
  - starts: grid
  - system: pendulum
  - override hydra/launcher: parallel
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
