# Hölder but not Lipschitz: the field has a cusp at 0.
equations:
  x: 1 - abs(x)^${system.alpha}
alpha: 0.5
centre: 0.6
half_width: 1.5
until: 1
samples: 21
