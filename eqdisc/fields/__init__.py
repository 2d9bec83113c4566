"""The interfaces of a model (field, observation, transition), and the built-in fields."""
