"""What users ask for: `Sindy`, `Formula`, `Linear` and `ReluMLP`."""
