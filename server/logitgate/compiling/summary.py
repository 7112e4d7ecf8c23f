"""All that the front end knows of a constraint. Only the sandbox and the engine compile one."""

import time
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from logitgate_grammar import Constraint, Opening, Vocabulary, compile_constraint, load_source

_COSTLY_SECONDS = 0.1


class Trial(NamedTuple):
    source_text: str
    """From `dump_source`."""
    passages: tuple[str, ...] | None = None
    """What its quotes are taken from, once the constraint alone has passed."""


@dataclass(frozen=True)
class Summary:
    min_tokens: int
    shortest: str
    warnings: tuple[str, ...]
    opening: Opening
    size_bytes: int
    is_costly: bool
    """Whether it takes long to compile."""
    has_quotes: bool = False
    passage_tokens: int = 0
    """How many more of `min_tokens` these passages need than the most favourable ones would."""


def summarise(trial: Trial, vocabulary: Vocabulary) -> Summary:
    """Raises ConstraintError."""
    started = time.thread_time()
    if trial.passages is None:
        constraint = _compile(trial.source_text, vocabulary)
    else:
        constraint = _compile_once(trial.source_text, vocabulary).quoting(*trial.passages)
    return Summary(
        constraint.min_tokens,
        constraint.shortest,
        constraint.warnings,
        constraint.opening,
        constraint.size_bytes,
        is_costly=time.thread_time() - started > _COSTLY_SECONDS,
        has_quotes=constraint.needs_passages or trial.passages is not None,
    )


def _compile(source_text: str, vocabulary: Vocabulary) -> Constraint:
    return compile_constraint(load_source(source_text), vocabulary)


_compile_once = lru_cache(32)(_compile)
