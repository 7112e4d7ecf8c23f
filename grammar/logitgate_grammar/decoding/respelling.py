"""Keeps two texts: the model writes a value as it would, and the answer gets a valid spelling.

A mask would make the model spell a value our way from its first token, and `25/12/2018` would
become the year 2512. So where its first choice is refused, the model finishes the value with no
mask, on a *detour*. Only the answer then goes back to the value's start. The model's history goes
on, so no KV is rewound, and each change to the answer comes with a witness, as any step does.
"""

import re
from copy import copy
from functools import lru_cache
from typing import NamedTuple

from ..masks import rows
from ..spellings import read_number
from ..state import Denial
from ..tokens.vocabulary import Vocabulary
from .detour import Detour
from .fast import FastPath
from .free_values import DRIVE
from .history import History
from .interface import FreeRun, Respelling
from .transitions import CachedState
from .unmasked import Refused, alive

_LINE_BREAK = b"\n    "
_LAST_NUMBER = re.compile(rb"[0-9][0-9.]*,$")


class _Tokens(NamedTuple):
    doubtful: frozenset[int]
    """The model may mean something else by them than JSON does: commas, quotes, backslashes."""
    brackets: frozenset[int]
    """They end with `[`."""
    watched: frozenset[int]
    """Both of those."""
    blank: int
    blank_mask: bytes
    open_mask: bytes


@lru_cache(maxsize=4)
def _tokens_of(vocabulary: Vocabulary) -> _Tokens:
    pieces = {token: piece for token, piece in enumerate(vocabulary.pieces) if piece}
    doubtful = re.compile(rb',|[^"\\]*"([^",:}\]\s][^"]*)?|[^"]*\\[^"]*')
    blank = next((token for token, piece in pieces.items() if piece == b" "), -1)
    doubted = frozenset(token for token, piece in pieces.items() if doubtful.fullmatch(piece))
    brackets = frozenset(token for token, piece in pieces.items() if piece.endswith(b"["))
    return _Tokens(
        *(doubted, brackets, doubted | brackets),
        blank,
        rows.only([blank] if blank in pieces else [], vocabulary),
        rows.only([*pieces, *vocabulary.eos_tokens], vocabulary),
    )


class Respeller:
    """Takes the place of `FastPath`, and gives what the history gains."""

    def __init__(self, path: FastPath, respelling: Respelling) -> None:
        self._path = path
        self.progress = progress = path.progress
        self._respelling = respelling
        self._pieces = progress.vocabulary.pieces
        self._tokens = tokens = _tokens_of(progress.vocabulary)
        self._brackets = tokens.brackets if progress.options.mend else frozenset()
        self.history = History(progress, respelling.room)
        self._detour: Detour | None = None
        self._is_fork = False
        self.jump_chance = path.jump_chance

    def fork(self) -> "Respeller":
        """It vetoes any token at which the two texts would part."""
        fork = copy(self)
        fork._path, fork.history = self._path.fork(), copy(self.history)
        fork.progress, fork._is_fork = fork._path.progress, True
        return fork

    @property
    def cached(self) -> CachedState | None:
        return self._path.cached

    def start(self) -> list[int]:
        gain = self._shown(self._path.start())
        self.history.settled = self.history.length
        return gain

    def hold(self) -> int | None:
        if self.progress.finished:  # asking for the state would have it read the whole answer
            return None
        return self.history.hold((self.cached or self.progress.prefix.state).is_settled)

    def free_run(self) -> FreeRun | None:
        return self._path.free_run(self._tokens.watched) if self.history.parted_at is None else None

    def known_mask(self) -> bytes | None:
        if self.history.parted_at is None:
            return self._path.known_mask()
        if self._detour is None:
            return self._tokens.blank_mask
        choices = self._detour.choices
        return rows.only(choices, self.progress.vocabulary) if choices else self._tokens.open_mask

    def mask(self) -> bytes:
        return self.known_mask() or self._path.mask()

    def known_step(self, token: int, unmasked: int | None = None) -> list[int] | None:
        brackets, doubtful = self._brackets, self._tokens.doubtful
        if self.history.parted_at is not None or token in brackets or unmasked in brackets:
            return None
        if (token in doubtful or unmasked in doubtful) and self._doubted(
            token, unmasked
        ) is not None:
            return None
        gain = self._path.known_step(token, unmasked)
        return gain and self._shown(gain)

    def advance(self, token: int, unmasked: int | None = None) -> list[int]:
        if (gain := self.known_step(token, unmasked)) is not None:
            return gain
        is_parted, doubted = self.history.parted_at is not None, self._doubted(token, unmasked)
        if self._is_fork and (self._detour or doubted is not None):
            return []
        if is_parted:
            return (
                self._went(self._detour.go_on(token))
                if self._detour
                else self._show_blank(unmasked)
            )
        if doubted is not None and (gain := self._check(doubted)) is not None:
            return gain
        return self._step(token, unmasked)

    def _step(self, token: int, unmasked: int | None) -> list[int]:
        progress, meant = self.progress, token
        if unmasked in self._brackets and not rows.allows(rows.as_row(self.mask()), unmasked):
            meant = unmasked
        gain = self._path.advance(token, unmasked)
        refused, progress.refused = progress.refused, None
        if self._is_fork or (refused is None and meant not in self._brackets):
            return self._shown(gain)
        if refused is None or unmasked is None:
            return self._shown(self._with_line_break(gain, meant))
        if (detour := self._begin(refused, unmasked)) is not None:
            return detour
        progress.masked[refused.scalar.start] = False
        return self._step(token, unmasked)

    def _begin(self, refused: Refused, token: int) -> list[int] | None:
        detour = Detour(refused, self.progress, self.history, self._respelling)
        if (gain := detour.begin(token, refused.text)) is None:
            return None
        self._detour = detour
        return self._went(gain)

    def _went(self, gain: list[int]) -> list[int]:
        if self.history.parted_at is None:
            self._detour = None
            self._path.resume()
            return self._shown(gain, self.progress.edits[-1].at < self.history.length + len(gain))
        self.history.length += len(gain)
        return gain

    def _shown(self, gain: list[int], may_withhold: bool = True) -> list[int]:
        """A forced blank before a number would hide that the model wants ` -` or ` "`."""
        is_blank_forced = len(gain) > 1 and gain[-1] == self._tokens.blank and may_withhold
        if is_blank_forced and self._is_between_values:
            self.history.parted_at = self.progress.prefix.length - 1
            gain = gain[:-1]
        self.history.length += len(gain)
        return gain

    def _show_blank(self, unmasked: int | None) -> list[int]:
        piece = b"" if unmasked is None else self._pieces[unmasked]
        if unmasked is not None and piece[:1] == b" " and (text := piece[1:].strip()):
            state, answer = self.progress.prefix.state, self.history.answer
            denial, scalar = state.deny(text, answer), state.scalar(answer)
            is_first_try = scalar and scalar.start not in self.progress.masked
            if scalar and is_first_try and denial.keyword and not alive(state.feed(text[:1])):
                refused = Refused(scalar, denial, answer, text)
                if (gain := self._begin(refused, unmasked)) is not None:
                    return gain
        self.history.parted_at = None
        return self._shown([self._tokens.blank])

    @property
    def _is_between_values(self) -> bool:
        return (self.cached or self.progress.prefix.state).is_between_values

    def _doubted(self, token: int, unmasked: int | None) -> int | None:
        """A token that JSON would take as a value's end or as an escape, though it may be neither.

        It takes only a look at the last few bytes, and at the input.
        """
        doubtful, given = self._tokens.doubtful, self._respelling.input
        if token not in doubtful:
            if unmasked not in doubtful or self._pieces[unmasked].endswith(b'"'):
                return None
            token = unmasked
        piece, tokens = self._pieces[token], self.progress.prefix.matcher.tokens
        text = b"".join([self._pieces[each] for each in tokens[-3:]]) + piece
        if piece == b",":
            number = _LAST_NUMBER.search(text)
            is_doubted = number and (given.has_images or given.has(number[0], "[0-9]"))
        elif b"\\" in piece:
            is_doubted = (drive := DRIVE.search(text)) and given.has(drive[0])
        elif self._is_between_values:
            return None
        elif piece.endswith(b'"'):
            is_doubted = text[-2:-1] in b" (" or given.has(text[-6:], r" ?\w")
        else:
            is_doubted = True
        return token if is_doubted and self.progress.listens else None

    def _check(self, token: int) -> list[int] | None:
        """Begins a detour, if the token stands in a value of the kind that it may belong to."""
        piece, answer = self._pieces[token], self.history.answer
        scalar = self.progress.prefix.state.scalar(answer)
        if scalar is None or scalar.start in self.progress.masked or not scalar.delimiters.quote:
            return None
        value = answer[scalar.start :]
        if piece == b",":
            belongs = read_number(value.decode(errors="replace")) is not None
        else:
            is_string = scalar.delimiters.has_escapes and value.startswith(b'"')
            belongs = (
                is_string and not scalar.pending and (scalar.extent != "whole" or b"\\" in piece)
            )
        return (
            self._begin(Refused(scalar, Denial("type"), answer, piece), token) if belongs else None
        )

    def _with_line_break(self, gain: list[int], meant: int) -> list[int]:
        """Lets the model see the line break that it meant after a `[`.

        On one line it expects a list of single words, and not the steps or titles it had in mind.
        """
        if not (gain or self.progress.options.jump):  # then a mended `[` is a veto that leaves one
            left = rows.few_allowed_tokens(rows.as_row(self.mask()), 1)
            gain = self._path.advance(left[0]) if left else []
        taken = self._pieces[gain[0]] if gain else b""
        before, _, item = taken.partition(self._pieces[meant].lstrip())
        if before.strip() or item[:1] not in (b'"', b"[", b"{"):
            return gain
        shown = [meant, *self.progress.vocabulary.spell(_LINE_BREAK + item)]
        return self.history.substitute(shown, gain)
