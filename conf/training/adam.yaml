# Gradient descent through rollouts. null leaves an option at its default.
_target_: eqdisc.Adam
steps: 1000
lr: 0.01
p: 2.0
q: null
batch: 512
starts: null
