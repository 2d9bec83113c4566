# Evenly spread, in any number of states.
kind: sobol
count: 256
seed: ${seed}
centre: ${system.centre}
half_width: ${system.half_width}
