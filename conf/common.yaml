# What `eqdisc train` and `eqdisc fit` share. docs/options.md explains each option.
defaults:
  - output
  - _self_

seed: 0
max_time: null  # seconds, after which the best model so far is returned
weighted: true  # false is plain least squares in the data's units

# What is known of the truth. What is left null is estimated, and labelled so.
lipschitz: null
offset: null
noise_bound: null
curvature: null

# The options of eqdisc.read. With no files, `eqdisc train` simulates `system`.
data:
  files: []
  states: null
  inputs: null
  between: auto
  doses: null
  counts: null
  lognormal: null
  window: null
  time: null
  step: null
  run: null
  ignore: null
  separator: null
  decimal: null
  sheet: null
  day_first: null
  time_unit: null
  time_format: null
  timezone: null

# Files to forecast after the fit, which are read alike, and the samples of each run that find the states first.
validate: null
warmup: null

# For Lightning's Trainer. Add any other of its options with a plus: +trainer.profiler=simple
trainer:
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto

hydra:
  sweep:
    subdir: ${hydra.job.num}-${hydra.runtime.choices.model}
  callbacks:
    sweep:
      _target_: eqdisc.cli.sweep.Sweep
