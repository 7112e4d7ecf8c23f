"""The only code that imports vLLM. `base`, `guide` and `hardware` load without it."""
