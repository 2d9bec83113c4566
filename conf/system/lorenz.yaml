# Lorenz's chaotic convection model.
defaults:
  - _self_
  - override /starts@_global_.starts: sobol

equations:
  x: ${system.sigma}*(y - x)
  y: x*(${system.rho} - z) - y
  z: x*y - ${system.beta}*z
sigma: 10
rho: 28
beta: 8/3
centre: [0, 0, 25]
half_width: [15, 20, 20]
until: 0.2
samples: 21
