"""A generation's way from its prompt to its events, which every endpoint shares."""
