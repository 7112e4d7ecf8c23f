"""The caller's side: the Python API, and what it shares with the commands that ask a model."""
