"""Trajectories: holding, reading and smoothing them, and describing their noise."""
