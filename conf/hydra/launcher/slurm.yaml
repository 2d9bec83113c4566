# A job array on a Slurm cluster. It needs the `slurm` extra.
defaults:
  - submitit_slurm
  - _self_

cpus_per_task: 1
mem_gb: 4
timeout_min: 240
