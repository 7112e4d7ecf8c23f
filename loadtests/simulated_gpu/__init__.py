"""The whole server beside stock vLLM, over a timed stand-in for a GPU's model."""

GRAPH_MISS_MS = 1.0
"""What a step takes longer if it cannot replay the CUDA graph for decoding. It is an estimate."""
GRAPH_MISS_VARIABLE = "SIMULATED_GRAPH_MISS_MS"
"""Carries another figure to the workers."""

DRAFT_TOKENS = 3
DRAFT_TOKEN_MS = 0.3
"""What the simulated drafter adds to a step for each token of a draft. It is an estimate."""
ACCEPTANCE_VARIABLE = "SIMULATED_ACCEPTANCE"
"""The chance that a draft token is right, if those before it are."""
