"""The whole server beside stock vLLM, over a timed stand-in for a GPU's model."""

GRAPH_MISS_MS = 1.0
"""What a step takes longer if it cannot replay the CUDA graph for decoding. It is an estimate."""
GRAPH_MISS_VARIABLE = "SIMULATED_GRAPH_MISS_MS"
"""Carries another figure to the workers."""
