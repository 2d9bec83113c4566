# The path that `slurm` takes, on this machine, with every job started at once. It needs the `slurm` extra.
defaults:
  - submitit_local
  - _self_

timeout_min: 240
