# With this standard deviation in each state.
kind: gaussian
level: 0.01
