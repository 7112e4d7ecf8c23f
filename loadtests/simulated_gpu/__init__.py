"""The whole server beside stock vLLM, over a timed stand-in for a GPU's model."""
