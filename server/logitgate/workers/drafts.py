"""Guesses how an answer goes on, so that one step can verify several tokens.

A wrong guess costs one more position in the forward pass, and never changes the answer.
"""

from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase

from logitgate_grammar import Processor, Vocabulary
from logitgate_grammar.masks.rows import Row, allows, as_row, few_allowed_tokens

MAX_DRAFT = 8
_MAX_RIVALS = 256
SEARCHED_TOKENS = 8192
_NEARLY_FORCED = 0.9
_QUOTE_GOES_ON = 0.6
_REACH = 24
_WORD = 6
_COPY_CHANCES = ((_REACH, 0.8), (12, 0.6), *((n, 0.55) for n in (_WORD, 5, 4, 3)), (2, 0.45))
"""If so many of the last bytes have occurred before, the chance that what followed recurs."""
_BENEFIT_OF_DOUBT = 0.3
_MEMORY = 0.8
"""How much of a sequence's record of right and wrong copies is kept at each further one."""
_FOLD = bytes.maketrans(b'"\n' + ascii_uppercase.encode(), b"  " + ascii_lowercase.encode())
"""A copied value opens with a quote where the prose has a space, and often with a capital."""


def lone_token(mask: bytes) -> list[int]:
    """The token, if a mask allows no other. Its step is only to see the unmasked choice."""
    return list(few_allowed_tokens(as_row(mask), 1) or ())


class Drafter:
    """Follows one sequence."""

    def __init__(self, vocabulary: Vocabulary, prompt: list[int]) -> None:
        self._vocabulary = vocabulary
        self._history, self._prompt_length = prompt.copy(), len(prompt)
        self._text = bytearray()
        self._folded = bytearray()
        self._tokens_read = 0
        self._least_chance = 1.0
        self.chance = 1.0
        """That all the guesses of the draft at hand are right."""
        self._first_copy: tuple[int, int, float] | None = None  # its position, token and chance
        self._hits = self._expected_hits = 0.0

    def prepare(self, answer: Sequence[int], least_chance: float) -> None:
        """Begins a draft after the answer so far."""
        history = self._history
        history += answer[len(history) - self._prompt_length :]
        text = b"".join(map(self._vocabulary.token_bytes, history[self._tokens_read :]))
        self._text += text
        self._folded += text.translate(_FOLD)
        self._tokens_read = len(history)
        self._least_chance, self.chance = least_chance, 1.0
        self._learn(history)

    def guess(self, processor: Processor, mask: Row, draft: Sequence[int]) -> int | None:
        """The token to add to `draft`, after which `processor` stands and has filled `mask`."""
        if len(draft) >= MAX_DRAFT:
            return None
        known = self._nearly_forced(processor, mask) or self._quoted(processor, mask)
        token, chance = known or self._copied(mask, draft)
        self.chance *= chance
        return token if self.chance >= self._least_chance else None

    def _learn(self, history: Sequence[int]) -> None:
        """Prose repeats few of its phrases, and extraction most. Unsent guesses count too."""
        if self._first_copy and self._first_copy[0] < len(history):
            position, token, chance = self._first_copy
            self._hits = _MEMORY * self._hits + (history[position] == token)
            self._expected_hits = _MEMORY * self._expected_hits + chance
        self._first_copy = None

    def _nearly_forced(self, processor: Processor, mask: Row) -> tuple[int, float] | None:
        """Forced text that a jump has left, since a rare token such as ` "$` could merge it."""
        if alone := few_allowed_tokens(mask, 1):
            return alone[0], 1
        forced = processor.forced_bytes
        allowed = few_allowed_tokens(mask, _MAX_RIVALS) if forced else None
        by_text = {self._vocabulary.token_bytes(token): token for token in allowed or ()}
        has_likely_rival = any(text[len(forced) :][:1].isalnum() for text in by_text)
        if forced not in by_text or has_likely_rival:
            return None
        return by_text[forced], _NEARLY_FORCED

    def _quoted(self, processor: Processor, mask: Row) -> tuple[int, float] | None:
        """A quote that has found its one place either goes on as the text does, or ends."""
        following = processor.quoted_text(_REACH)
        if not (following and allows(mask, token := self._vocabulary.encode(following)[0])):
            return None
        return token, _NEARLY_FORCED if following[0].isalnum() else _QUOTE_GOES_ON

    def _copied(self, mask: Row, draft: Sequence[int]) -> tuple[int | None, float]:
        token, chance = self._recurring(b"".join(map(self._vocabulary.token_bytes, draft)))
        if token is None or not allows(mask, token):
            return None, 0
        self._first_copy = self._first_copy or (self._tokens_read + len(draft), token, chance)
        trust = (self._hits + _BENEFIT_OF_DOUBT) / (self._expected_hits + _BENEFIT_OF_DOUBT)
        return token, chance * min(trust, 1)

    def _recurring(self, drafted: bytes) -> tuple[int | None, float]:
        """The token that followed the latest text the last time, and the chance that it recurs."""
        recent = self._folded[-_REACH:] + drafted.translate(_FOLD)
        for length, chance in _COPY_CHANCES:
            if length < _WORD and b" " not in recent[-length:-1] and not recent[-1:].isdigit():
                continue  # the endings of words recur by chance
            if (start := self._folded.rfind(recent[-length:], 0, -1)) >= 0:
                following = self._text[start + length : start + length + _REACH]
                tokens = self._vocabulary.encode(following.decode(errors="ignore"))
                return next(iter(tokens), None), chance
        return None, 0
