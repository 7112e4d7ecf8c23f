"""The scripted model. It needs no vLLM: it takes a history and a mask, and gives a token."""

import random
import re
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from llguidance import LLTokenizer

from loadtests.simulated_gpu import scripts

_ANSWER_BEGINS = b"</think>\n"
_FEWEST_WISHES, _MOST_WISHES = 2, 4
_BEFORE_BREAK = re.compile(rb'(?:\d|(?<= )[a-z]+(?=")|:(?= \[))( \[|"?,|"?(?=[]}]))')
"""Its group begins a token that a model would end with a line break.

That is at an array's start, and after a number or a string of several words. Our server jumps over
the answer's start and the rest of its punctuation, so it would never hear of a wish there.
"""
_OPTION = re.compile(rb'(?<=")[a-z_]+(?="[],}])')
_SHOWN_BREAK = re.compile(rb"(?<=\[)\n *")
"""Our server may put it in the model's history, and not in the answer."""


class Script(NamedTuple):
    """Tokens are found by their offset in the text."""

    text: bytes
    token_at: dict[int, int]
    wish_at: dict[int, int]
    """The first choices that our masks refuse."""


@dataclass(slots=True)
class Sequence:
    script: Script
    prompt_length: int
    opening: bytes
    """The part of the answer that the prompt already ends with."""
    length: int = 0
    written: int = 0
    shown: bytes = b""
    """The history's end, from a `[` on, for as long as only blanks follow that."""


class Model:
    def __init__(self, tokenizer: Any) -> None:
        self.eos: int = tokenizer.eos_token_id
        self._tokenizer = tokenizer.backend_tokenizer
        reader = LLTokenizer(self._tokenizer.to_str(), eos_token=self.eos, slices=[])
        self.pieces = [reader.decode_bytes([token]) for token in range(reader.vocab_size)]
        self._token_of = {piece: token for token, piece in enumerate(self.pieces)}
        self._chance = random.Random(0)
        # Made ahead, or they would count as the time of the engine's thread.
        self._scripts = {
            (workload, number): self._script(text)
            for workload, texts in scripts.all_answers().items()
            for number, text in enumerate(texts)
        }

    def _script(self, answer: str) -> Script:
        tokens = self._tokenizer.encode(answer, add_special_tokens=False).ids
        offsets = accumulate((len(self.pieces[token]) for token in tokens), initial=0)
        text, token_at = answer.encode(), dict(zip(offsets, tokens, strict=False))
        wish_at = self._wishes(text, token_at)
        # Denied its line break, a model takes the bare bracket, and not one with an item begun.
        token_at |= {at: self._token_of[b" ["] for at in wish_at if text.startswith(b" [", at)}
        return Script(text, token_at, wish_at)

    def _wishes(self, text: bytes, token_at: dict[int, int]) -> dict[int, int]:
        """Line breaks. An answer with too few places for them wants capitals in its enums too."""
        wishes = {found.start(1): found[1] + b"\n" for found in _BEFORE_BREAK.finditer(text)}
        if len(wishes) < _FEWEST_WISHES:
            starts = (found.start() for found in _OPTION.finditer(text))
            wishes |= {at: self.pieces[token_at[at]].title() for at in starts if at in token_at}
        known = [
            (at, self._token_of[wish]) for at, wish in wishes.items() if wish in self._token_of
        ]
        chance = random.Random(text)
        count = min(chance.randint(_FEWEST_WISHES, _MOST_WISHES), len(known))
        return dict(chance.sample(known, count))

    def begin(self, prompt: list[int]) -> Sequence:
        text, script = self._text(prompt), Script(b"", {}, {})
        if case := scripts.CASE.search(text):
            key = case[1].decode(), int(case[2])
            script = self._scripts.get(key) or self._script(scripts.answer(*key))
        return Sequence(script, len(prompt), text.rpartition(_ANSWER_BEGINS)[2])

    def read(self, sequence: Sequence, history: list[int]) -> None:
        """Finds the place in the script, after a history that the model did not write alone."""
        text = sequence.opening + self._text(history[sequence.prompt_length :])
        sequence.length, sequence.written = len(history), len(_SHOWN_BREAK.sub(b"", text))
        sequence.shown = _open_bracket(text)

    def _text(self, tokens: list[int]) -> bytes:
        return b"".join(map(self.pieces.__getitem__, tokens))

    def sample(self, sequence: Sequence, mask: Any) -> tuple[int, int]:
        """The next token, and the first choice before the mask."""
        at, (text, token_at, wish_at) = sequence.written, sequence.script
        token = token_at.get(at) if at < len(text) else self.eos
        if token is None or not _allows(mask, token):
            token = self._respell(text[at : at + 16], mask)
        sequence.length += 1
        piece = self.pieces[token]
        if not (sequence.shown or piece.endswith(b"[")):
            sequence.written += len(piece)
            return token, wish_at.get(at, token)
        text = sequence.shown + piece  # a mask may force the line break
        before, after = (_SHOWN_BREAK.sub(b"", each) for each in (sequence.shown, text))
        sequence.written, sequence.shown = at + len(after) - len(before), _open_bracket(text)
        return token, wish_at.get(at, token)

    def draft(self, sequence: Sequence, length: int, acceptance: float) -> list[int]:
        """It knows no masks, so it proposes the model's first choices, where it is right."""
        ahead, draft = replace(sequence), []
        while len(draft) < length and self._chance.random() < acceptance:
            draft.append(self.sample(ahead, None)[1])
        return draft + [self._token_of[b" nor"]] * (length - len(draft))

    def _respell(self, text: bytes, mask: Any) -> int:
        """The longest allowed token that goes on with `text`, or else any allowed one."""
        for end in range(len(text), 0, -1):
            token = self._token_of.get(text[:end])
            if token is not None and _allows(mask, token):
                return token
        word = int(np.argmax(mask != 0))
        return 32 * word + (mask.item(word) & -mask.item(word)).bit_length() - 1


def _open_bracket(text: bytes) -> bytes:
    return text[text.rfind(b"[") :] if text.rstrip().endswith(b"[") else b""


def _allows(mask: Any, token: int) -> bool:
    return mask is None or mask.item(token >> 5) >> (token & 31) & 1 == 1
