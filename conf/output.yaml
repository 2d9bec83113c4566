# Where runs go. Hydra itself writes nothing into a run's folder, so that it cannot damage an earlier run.
out: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}

hydra:
  run:
    dir: ${out}
  sweep:
    dir: ${out}
  output_subdir: null
  job:
    name: eqdisc
