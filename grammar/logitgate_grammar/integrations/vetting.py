"""Keeps the guarantee for a sampler that knows no veto, by offering it only tokens that stand."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..constraint import Constraint
from ..decoding.options import Respelling
from ..inputs import Input
from ..masks import rows


class VettedSequence:
    """Call `offer`, pick one of its tokens and pass that to `take`, in turns."""

    def __init__(
        self, constraint: Constraint, max_tokens: int, prompt: Sequence[int] | None
    ) -> None:
        """With the prompt, it respells values. The caller must then heed `rewritten`."""
        self._vocabulary = vocabulary = constraint.vocabulary
        given = Input([vocabulary.decode(t for t in prompt or () if t < vocabulary.size)])
        respelling = None if prompt is None else Respelling(max_tokens, given, resolves=False)
        self.processor = constraint.processor(max_tokens, False, mend=True, respelling=respelling)
        self._max_tokens = max_tokens
        self._length = 0
        self._offered: list[int] = []
        self._owed: list[int] = []
        """Tokens that the processor has taken, and that are offered one by one."""
        self._wanted: int | None = None
        self._has_parted = False
        self.rewritten: list[int] | None = None
        """What must replace the tokens so far, since the one on offer may be the last."""

    @property
    def text(self) -> str:
        return self._vocabulary.decode(self.processor.answer)

    @property
    def is_complete(self) -> bool:
        """An answer that fills its budget has no room for an end token."""
        return self.processor.finished or self._length == self._max_tokens

    def offer(self, scores: NDArray[np.float32], count: int) -> list[int]:
        """Of the `count` best allowed tokens, those that would get no veto. There is always one."""
        best = int(scores.argmax())
        self._wanted = best if best < self._vocabulary.size else None
        self._offered, self.rewritten = self._choices(scores, count), None
        is_last = self._length + 1 == self._max_tokens
        if self._has_parted and (is_last or {*self._offered} & {*self._vocabulary.eos_tokens}):
            self._rewrite(is_last)
        return self._offered

    def _choices(self, scores: NDArray[np.float32], count: int) -> list[int]:
        while not (self._owed or self.processor.finished):
            tokens = self._best_allowed(scores, count)
            if self._stands(tokens[0]):
                return [tokens[0], *filter(self._stands, tokens[1:])]
            # For real, which either narrows the mask or lets the model write a value its own way.
            self._owed = self._advance(tokens[0])
        return self._owed[:1] or [self._vocabulary.eos_token]

    def _rewrite(self, is_last: bool) -> None:
        """End tokens pad an answer that is shorter than the history. A longer one takes steps."""
        length, end = self._length, self._vocabulary.eos_token
        if not self._owed and (is_last or len(self.processor.answer) > length):
            self._owed = self._offered = self._advance(self._offered[0])
        answer = self.processor.answer
        self.rewritten = (answer + [end] * length)[:length]
        if is_last or self.processor.finished:
            self._owed, self._has_parted = [*answer[length:], end], False
            self._offered = self._owed[:1]

    def _advance(self, token: int) -> list[int]:
        step = self.processor.step(token, self._wanted)
        self._has_parted |= bool(step.edits)
        return step.tokens

    def take(self, token: int) -> None:
        if self.processor.finished and not self._owed:  # it is padding
            return
        if token in self._offered and self._owed:
            del self._owed[0]
        elif token not in self._offered or self._advance(token) != [token]:
            raise ValueError(
                f"The token {token} was not among those offered. A later logits processor, a "
                "stopping criterion or an assistant model has overridden the constraint."
            )
        self._length += 1
        self._has_parted &= token not in self._vocabulary.eos_tokens

    def _best_allowed(self, scores: NDArray[np.float32], count: int) -> list[int]:
        allowed = rows.allowed_tokens(rows.as_row(self.processor.mask()))
        costs = -scores[allowed]
        few = np.argpartition(costs, min(count, len(costs)) - 1)[:count]
        tokens: list[int] = allowed[few[np.argsort(costs[few])]].tolist()
        return tokens

    def _stands(self, token: int) -> bool:
        with self.processor.lookahead() as fork:
            return fork.advance(token, self._wanted) == [token]
