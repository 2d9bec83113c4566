# A linear spiral.
equations:
  x: -${system.decay}*x + ${system.turn}*y
  y: -${system.turn}*x - ${system.decay}*y
decay: 0.5
turn: 2
centre: 0
half_width: 2
until: 1
samples: 21
