"""Writes a schema as the looser grammar from which llguidance computes masks."""
