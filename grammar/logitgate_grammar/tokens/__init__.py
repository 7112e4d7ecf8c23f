"""A model's tokens as bytes, and the fewest of them that spell a text."""
