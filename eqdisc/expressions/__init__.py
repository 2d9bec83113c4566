"""Expressions: their tree, the parser, the printer and the compiled interpreter."""
