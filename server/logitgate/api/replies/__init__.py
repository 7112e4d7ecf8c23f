"""Writes events in each endpoint's wire format, whole or streamed."""
