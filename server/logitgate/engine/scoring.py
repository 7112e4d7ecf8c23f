"""The model's probabilities before the mask, and a job that only asks for those of some tokens."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from logitgate.workers.messages import Notes, TopProbs
from logitgate_grammar import Vocabulary
from logitgate_grammar.masks.rows import only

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


class Scoring:
    """Stands in for an `EngineSequence`. Its masks force the tokens, one in each step.

    vLLM's logprobs would not do. Those of an answer are taken after the mask, and those of a
    prompt bypass the prefix cache.
    """

    jumps = has_failed = is_late = was_late = False
    is_scored = True

    def __init__(self, tokens: Sequence[int], vocabulary: Vocabulary) -> None:
        self._tokens = list(tokens)
        self._vocabulary = vocabulary
        self._chances: list[tuple[int, float]] = []
        self.mask = only(tokens[:1], vocabulary)

    def runs_on(self, sampled: list[int], wanted: list[int]) -> bool:
        return False

    def submit(
        self, sampled: list[int], _: Sequence[int], top_probs: Sequence[TopProbs], __: object
    ) -> None:
        place = len(self._chances)
        self.has_failed = sampled != self._tokens[place : place + 1] or not top_probs
        if not self.has_failed:
            self._chances.append((place, top_probs[0][sampled[0]]))
            self.mask = only(self._tokens[place + 1 : place + 2] or sampled, self._vocabulary)

    def accept(self, sampled: list[int]) -> bool:
        return not self.has_failed

    def report(self, gain: list[int], may_hold: bool) -> tuple[list[int], str | None]:
        if may_hold:
            return [], None
        notes = Notes(chances=self._chances, steps=len(self._tokens))
        return self._tokens, msgspec.json.encode([notes]).decode()

    def jump_chance(self) -> float:
        return 0

    def verify(self, proposed: list[int]) -> None:
        """It takes no drafts."""

    def masks(self, proposed: list[int]) -> list[bytes]:
        return [self.mask]

    def sequels(self, masks: int) -> list[list[int]]:
        return []
