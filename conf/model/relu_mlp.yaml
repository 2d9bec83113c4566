_target_: eqdisc.ReluMLP
depth: null  # hidden layers; by default held-out runs choose
width: null  # units in each
activation: null  # relu, softplus or tanh
order: 1
time: false  # whether the network also reads the time
