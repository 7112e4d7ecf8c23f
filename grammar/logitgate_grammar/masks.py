"""Token masks: llguidance's matcher, and the bit rows that it fills."""

from collections.abc import Iterable, Sequence

import numpy as np
from llguidance import LLMatcher, LLParserLimits
from numpy.typing import NDArray

from .errors import ConstraintError
from .vocabulary import Vocabulary

Row = NDArray[np.int32]

_LIMITS = LLParserLimits(
    max_items_in_row=100_000,
    initial_lexer_fuel=50_000_000,
    step_lexer_fuel=2_000_000,
    step_max_items=2_000_000,
    max_grammar_size=2_000_000,
    precompute_large_lexemes=False,
    verbose_errors=False,
)


def compile_matcher(lark: str, vocabulary: Vocabulary) -> LLMatcher:
    """llguidance records errors and does not raise them, so this asks."""
    grammar = LLMatcher.grammar_from_lark(lark)
    matcher = LLMatcher(vocabulary.for_llguidance, grammar, log_level=0, limits=_LIMITS)
    if not matcher.is_error():
        matcher.deep_copy().compute_bitmask()  # copies share the lexer states that this builds
    if matcher.is_error():
        reason = matcher.get_error().splitlines()[0][:200]
        raise ConstraintError(f"The constraint is too complex for token masks: {reason}")
    return matcher


def new_row(vocabulary: Vocabulary) -> Row:
    return np.zeros(-(-vocabulary.size // 32), np.int32)


def fill(row: Row, matcher: LLMatcher) -> None:
    row.data.cast("B")[:] = matcher.compute_bitmask()[: row.nbytes]


def allow(row: Row, tokens: Iterable[int]) -> None:
    octets = row.data.cast("B")
    for token in tokens:
        octets[token >> 3] |= 1 << (token & 7)


def forbid(row: Row, tokens: Iterable[int]) -> None:
    octets = row.data.cast("B")
    for token in tokens:
        octets[token >> 3] &= ~(1 << (token & 7))


def allowed_tokens(row: Row) -> NDArray[np.intp]:
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little"))


def few_allowed_tokens(row: Row, limit: int) -> Sequence[int] | None:
    """The allowed tokens, or None if there are more than `limit`."""
    if np.count_nonzero(row) > limit:
        return None
    used = np.flatnonzero(row)
    bits = np.flatnonzero(np.unpackbits(row[used].view(np.uint8), bitorder="little"))
    return None if len(bits) > limit else (used[bits >> 5] * 32 + (bits & 31)).tolist()
