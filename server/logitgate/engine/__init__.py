"""The interface to an engine, and its exchange with the workers. It loads without vLLM."""
