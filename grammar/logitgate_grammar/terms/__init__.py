"""Languages of characters, as lazy automata: the base of patterns, choices, GBNF and strings."""
