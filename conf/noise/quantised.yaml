# Rounding, whose error stays in the Euclidean ball of this radius.
kind: quantised
level: 0.01
