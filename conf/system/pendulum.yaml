# A pendulum, without friction unless damping is set.
equations:
  angle: angle_dot
  angle_dot: -sin(angle) - ${system.damping}*angle_dot
damping: 0
centre: 0
half_width: 2
until: 1
samples: 21
