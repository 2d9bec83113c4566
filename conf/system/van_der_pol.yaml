# The van der Pol oscillator, which has a limit cycle.
equations:
  x: x_dot
  x_dot: ${system.mu}*(1 - x^2)*x_dot - x
mu: 1
centre: 0
half_width: 2
until: 1
samples: 21
