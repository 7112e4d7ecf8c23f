"""Puts a request together: its prompt, and the one constraint that its answer meets."""
