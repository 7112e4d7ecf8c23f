"""An OpenAI-compatible server on vLLM whose constrained answers always end valid."""

from importlib.metadata import version

from logitgate.client.model import LoadedModel, load
from logitgate.client.results import Decision, Result
from logitgate.core.generation import Value
from logitgate.errors import (
    AnswerWarning,
    LogitgateError,
    ReplyError,
    SomeFailedError,
    StartupError,
    UnreachableError,
)

__version__ = version("logitgate")
__all__ = [
    "AnswerWarning",
    "Decision",
    "LoadedModel",
    "LogitgateError",
    "ReplyError",
    "Result",
    "SomeFailedError",
    "StartupError",
    "UnreachableError",
    "Value",
    "load",
]
