"""Keeps the guarantee for a sampler that knows no veto, by offering it only tokens that stand."""

import numpy as np
from numpy.typing import NDArray

from ..constraint import Constraint
from ..masks import rows


class VettedSequence:
    """Call `offer`, pick one of its tokens and pass that to `take`, in turns."""

    def __init__(self, constraint: Constraint, max_tokens: int) -> None:
        self.processor = constraint.processor(max_tokens, jump=False, mend=True)
        self._vocabulary = constraint.vocabulary
        self._max_tokens = max_tokens
        self._tokens: list[int] = []
        self._offered: list[int] = []
        self._wanted: int | None = None

    @property
    def text(self) -> str:
        return self._vocabulary.decode(self._tokens)

    @property
    def is_complete(self) -> bool:
        """An answer that fills its budget has no room for an end token."""
        return self.processor.finished or len(self._tokens) == self._max_tokens

    def offer(self, scores: NDArray[np.float32], count: int) -> list[int]:
        """Of the `count` best allowed tokens, those that would get no veto. There is always one."""
        if self.processor.finished:
            return [self._vocabulary.eos_token]
        best = int(scores.argmax())
        self._wanted = best if best < self._vocabulary.size else None
        # A real veto for the best token records why it fails, and narrows the mask.
        while not self._stands((tokens := self._best_allowed(scores, count))[0]):
            if self.processor.advance(tokens[0], self._wanted):
                raise RuntimeError("The processor took a token that its twin had refused.")
        self._offered = [tokens[0], *filter(self._stands, tokens[1:])]
        return self._offered

    def take(self, token: int) -> None:
        if self.processor.finished:  # it is padding
            return
        if token not in self._offered or self.processor.advance(token, self._wanted) != [token]:
            raise ValueError(
                f"The token {token} was not among those offered. A later logits processor, a "
                "stopping criterion or an assistant model has overridden the constraint."
            )
        self._tokens.append(token)

    def _best_allowed(self, scores: NDArray[np.float32], count: int) -> list[int]:
        allowed = rows.allowed_tokens(rows.as_row(self.processor.mask()))
        costs = -scores[allowed]
        few = np.argpartition(costs, min(count, len(costs)) - 1)[:count]
        tokens: list[int] = allowed[few[np.argsort(costs[few])]].tolist()
        return tokens

    def _stands(self, token: int) -> bool:
        with self.processor.lookahead() as twin:
            return twin.advance(token, self._wanted) == [token]
