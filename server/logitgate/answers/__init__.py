"""From the engine's steps to a request's events."""
