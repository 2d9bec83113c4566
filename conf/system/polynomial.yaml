# A monic cubic. Solutions from beyond ±1 blow up.
equations:
  x: x^3 - ${system.slope}*x
slope: 1
centre: 0
half_width: 1.1
until: 0.5
samples: 21
