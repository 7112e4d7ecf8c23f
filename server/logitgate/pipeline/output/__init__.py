"""Turns the engine's steps into an answer's events, and validates the answer."""
