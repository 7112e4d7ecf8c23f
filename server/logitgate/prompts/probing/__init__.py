"""Runs a chat template to find what it can show, and which formats it writes."""
