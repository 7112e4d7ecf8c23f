"""What the model thought of a position before the mask: its first choice, and how sure it was."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitgate_grammar import Vocabulary

RIVALS = 16
"""So many of the likeliest tokens are looked at, for other spellings of the same choice."""

Odds = Mapping[int, float]
"""The probabilities of the sampled token and of its likeliest rivals."""


class Preferences(NamedTuple):
    """Of one step, from the model runner. A sequence has a row for each position it samples."""

    first_rows: Sequence[int]
    """By the sequence's place in the step's output."""
    wanted: NDArray[np.int64]
    """The likeliest token of each row."""
    weighed_rows: Mapping[int, int] = {}
    """For the rows that have odds, their place in the next two."""
    tokens: NDArray[np.int64] | None = None
    probabilities: NDArray[np.float32] | None = None

    def odds(self, first_row: int, count: int) -> list[Odds]:
        if self.tokens is None or self.probabilities is None or first_row not in self.weighed_rows:
            return []
        rows = slice(first := self.weighed_rows[first_row], first + count)
        pairs = zip(self.tokens[rows].tolist(), self.probabilities[rows].tolist(), strict=True)
        return [dict(zip(*pair, strict=True)) for pair in pairs]


def chance_of(taken: int, sampled: int, odds: Odds, vocabulary: Vocabulary) -> float:
    """Of the choice that a token stands for, however it is laid out."""
    spell = vocabulary.token_bytes
    token = sampled if spell(taken).startswith(spell(sampled)) else taken
    if (mark := _mark(spell(token))) is None:
        return odds.get(token, min(odds.values()))
    return min(sum(chance for rival, chance in odds.items() if _mark(spell(rival)) == mark), 1)


def _mark(piece: bytes) -> bytes | None:
    """A quote opens or ends a string whatever follows it, and the others end a number."""
    first = piece.lstrip(b" \t")[:1]
    return b"," if first in (b",", b"]", b"}", b"\n") else first if first == b'"' else None
