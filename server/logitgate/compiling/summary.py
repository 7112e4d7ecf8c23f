"""All that the front end knows of a constraint. Only the sandbox and the engine compile one."""

import time
from dataclasses import dataclass

from logitgate_grammar import Opening, Vocabulary, compile_constraint, load_source

_COSTLY_SECONDS = 0.1


@dataclass(frozen=True)
class Summary:
    min_tokens: int
    shortest: str
    warnings: tuple[str, ...]
    opening: Opening
    size_bytes: int
    is_costly: bool
    """Whether it takes long to compile."""


def summarise(source_text: str, vocabulary: Vocabulary) -> Summary:
    """Takes the text from `dump_source`. Raises ConstraintError."""
    started = time.thread_time()
    constraint = compile_constraint(load_source(source_text), vocabulary)
    return Summary(
        constraint.min_tokens,
        constraint.shortest,
        constraint.warnings,
        constraint.opening,
        constraint.size_bytes,
        time.thread_time() - started > _COSTLY_SECONDS,
    )
