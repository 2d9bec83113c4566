# Lorenz's ring of ten states.
defaults:
  - _self_
  - override /starts@_global_.starts: sobol

equations:
  x1: (x2 - x9)*x10 - x1 + ${system.forcing}
  x2: (x3 - x10)*x1 - x2 + ${system.forcing}
  x3: (x4 - x1)*x2 - x3 + ${system.forcing}
  x4: (x5 - x2)*x3 - x4 + ${system.forcing}
  x5: (x6 - x3)*x4 - x5 + ${system.forcing}
  x6: (x7 - x4)*x5 - x6 + ${system.forcing}
  x7: (x8 - x5)*x6 - x7 + ${system.forcing}
  x8: (x9 - x6)*x7 - x8 + ${system.forcing}
  x9: (x10 - x7)*x8 - x9 + ${system.forcing}
  x10: (x1 - x8)*x9 - x10 + ${system.forcing}
forcing: 8
centre: 2
half_width: 5
until: 0.4
samples: 21
