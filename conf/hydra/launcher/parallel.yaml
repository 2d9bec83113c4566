# A process for each core of this machine. hydra.launcher.n_jobs=1 runs the jobs in turn.
defaults:
  - joblib
  - _self_

n_jobs: -1
batch_size: "1"
