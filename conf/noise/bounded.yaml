# Uniform in the Euclidean ball of this radius, as the theory assumes.
kind: bounded
level: 0.01
