"""Fitting a field to trajectories."""
