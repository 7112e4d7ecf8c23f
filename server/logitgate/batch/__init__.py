"""Answers every row of a file, and goes on where it stopped."""
