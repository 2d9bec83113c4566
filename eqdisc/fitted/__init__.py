"""A fitted model as plain data: its constants, simulation, export and storage."""
