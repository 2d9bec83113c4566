"""Integrating a field: rollouts, simulation, and one batched step with its sensitivities."""
