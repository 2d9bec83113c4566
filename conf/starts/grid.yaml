# The paper's grid: 2·steps + 1 starts along each axis.
kind: grid
steps: 8
centre: ${system.centre}
half_width: ${system.half_width}
