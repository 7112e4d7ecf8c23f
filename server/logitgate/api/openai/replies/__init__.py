"""The bodies and the events of replies."""
