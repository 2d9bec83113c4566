# `eqdisc fit`: fit a model to files.
defaults:
  - common
  - model: sindy
  - training: shooting
  - override hydra/launcher: parallel
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
