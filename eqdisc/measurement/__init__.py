"""How readings arise from states: observations, noise, censoring and smoothing."""
