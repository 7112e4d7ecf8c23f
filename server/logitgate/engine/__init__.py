"""The interface to an engine, and what hosts a processor in one. It loads without vLLM."""
