"""Measurements against running servers. They send load to loopback only."""
