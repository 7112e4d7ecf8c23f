"""What the model thought of a position before the mask: its first choice, and how sure it was."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitgate.workers.messages import TopProbs

RIVALS = 16
"""So many of the likeliest tokens are looked at, for other spellings of the same choice."""


class UnmaskedChoices(NamedTuple):
    """Of one step, from the model runner. A sequence has a row for each position it samples."""

    first_rows: Sequence[int]
    """By the sequence's place in the step's output."""
    wanted: NDArray[np.int64]
    """The likeliest token of each row."""
    scored_rows: Mapping[int, int] = {}
    """For the rows that have top_probs, their place in the next two."""
    tokens: NDArray[np.int64] | None = None
    probabilities: NDArray[np.float32] | None = None

    def top_probs(self, first_row: int, count: int) -> list[TopProbs]:
        if self.tokens is None or self.probabilities is None or first_row not in self.scored_rows:
            return []
        rows = slice(first := self.scored_rows[first_row], first + count)
        pairs = zip(self.tokens[rows].tolist(), self.probabilities[rows].tolist(), strict=True)
        return [dict(zip(*pair, strict=True)) for pair in pairs]
