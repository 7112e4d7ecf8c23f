"""Turns a conversation into prompt tokens, through the model's chat template."""
