# `eqdisc paper`: the paper's figures and examples.
defaults:
  - output
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

experiments: []  # all of them
seed: 0

# Options, under the name of their experiment.
figure_2: &ensemble
  bases: 30
  copies: 20
  perturbation: 0.02
  full_circle: false
figure_3: *ensemble
