"""Puts tools, thinking, slots and healed text together into an answer's one constraint."""
