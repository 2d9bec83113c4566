# A damped oscillator with two wells.
equations:
  x: x_dot
  x_dot: x - x^3 - ${system.damping}*x_dot
damping: 0.2
centre: 0
half_width: 2
until: 1
samples: 21
