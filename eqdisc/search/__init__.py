"""Choosing the terms of a library."""
