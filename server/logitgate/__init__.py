"""An OpenAI-compatible server on vLLM whose constrained answers always end valid."""

from importlib.metadata import version

__version__ = version("logitgate")
