"""Lets the model see the line break that it meant after a `[`, though the answer has none.

On one line, a model expects a list of single words. Given its line break, it writes the steps or
titles that it had in mind. So here the model's history and the answer differ by a few blanks.
"""

from functools import lru_cache

from logitgate_grammar import Vocabulary

_BREAK = "\n    "


@lru_cache(maxsize=4)
def _openers(vocabulary: Vocabulary) -> frozenset[int]:
    return frozenset(token for token, piece in enumerate(vocabulary.pieces) if piece[-1:] == b"[")


class LineBreaks:
    """Follows one sequence."""

    def __init__(self, vocabulary: Vocabulary, spare_tokens: int) -> None:
        self._vocabulary = vocabulary
        self._spare_tokens = spare_tokens
        self.openers = _openers(vocabulary) if spare_tokens else frozenset()
        """The tokens that end with `[`."""
        self._length = 0
        self._stand_ins: dict[int, int | None] = {}
        """By places in the history that are still to come, the answer's token there."""

    def for_model(self, gain: list[int], meant: int, ahead: int) -> list[int]:
        """The history's version of what the answer gained where the model chose `meant`.

        `ahead` tokens of the history come before it that `for_answer` has not yet seen.
        """
        opening, taken = (self._vocabulary.decode([token]) for token in (meant, gain[0]))
        before, _, item = taken.partition(opening.lstrip())
        if before.strip() or not item or item[0] not in '"[{':
            return gain
        tokens = [meant, *self._vocabulary.encode(_BREAK + item)]
        if len(tokens) - 1 > self._spare_tokens:
            return gain
        self._spare_tokens -= len(tokens) - 1
        self._stand_ins.update(
            enumerate([*[None] * (len(tokens) - 1), gain[0]], self._length + ahead)
        )
        return tokens + gain[1:]

    def for_answer(self, tokens: list[int]) -> list[int]:
        """Takes each stretch of the history once, in order."""
        start, self._length = self._length, self._length + len(tokens)
        if not self._stand_ins:
            return tokens
        answer = (self._stand_ins.pop(place, token) for place, token in enumerate(tokens, start))
        return [token for token in answer if token is not None]
