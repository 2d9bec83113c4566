_target_: eqdisc.ReluMLP
width: null # hidden units to train; by default the data choose
activation: relu # or the smooth softplus or tanh
order: 1
time: false # whether the network also reads the time
