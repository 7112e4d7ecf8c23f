"""Constraints that are put together from parts, and the reading of their answers."""
