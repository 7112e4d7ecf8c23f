"""Reads a schema's drafts, references and keywords into nodes."""
