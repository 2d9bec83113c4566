# Predator and prey.
equations:
  prey: ${system.growth}*prey - prey*predator
  predator: prey*predator - ${system.death}*predator
growth: 1.5
death: 1
centre: 1.5
half_width: 1.25
until: 1
samples: 21
