"""Showing a result: in the terminal, as plots and as a page."""
