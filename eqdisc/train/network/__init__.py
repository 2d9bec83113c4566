"""The default recipe for a network. `rounds` gives the order of its parts."""
