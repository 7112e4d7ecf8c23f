"""Questions with fixed options, each of which gets a probability. Nothing is sampled."""
