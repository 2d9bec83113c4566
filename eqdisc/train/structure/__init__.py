"""The choice of a structure: hidden states, dead times, direct terms, switches, jumps and process noise."""
