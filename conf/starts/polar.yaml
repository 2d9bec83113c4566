# The centre and rings around it, for two states.
kind: polar
rings: 8
angles: 16
full_circle: true
centre: ${system.centre}
radius: ${system.half_width}
