"""Validates a JSON answer with the jsonschema package, in bounded time."""
