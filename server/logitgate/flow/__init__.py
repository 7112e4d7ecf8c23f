"""Flow control: how many answers are open, how far a reader may lag, and how all end at once."""
