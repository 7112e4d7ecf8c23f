"""The model's history beside the answer: where they differ, and how much room that takes."""

from bisect import bisect_right
from dataclasses import replace

from ..state import State
from ..tokens.speller import shared_length
from .free_values import last_break
from .interface import Edit, Fate, Origin
from .progress import Progress
from .witness import Refusal, Transition

_MOST_EXTRA_TOKENS = 256
"""The history may be longer than the answer by this, and by twice the answer's length."""


class History:
    """Whoever applies the edits to the history's tokens gets the answer's."""

    def __init__(self, progress: Progress, room: int) -> None:
        self._progress = progress
        self._room = room
        self._budget = progress.options.max_tokens
        self.length = 0
        self.parted_at: int | None = None
        """The answer's tokens that the history shares, while it goes its own way."""
        self.settled = 0
        """So many of the answer's tokens will never change."""
        self._text, self._ends = bytearray(), [0]
        self._start = progress.prefix.state
        self._known = b"", self._start

    @property
    def answer(self) -> bytes:
        prefix, pieces = self._progress.prefix, self._progress.vocabulary.pieces
        for token in prefix.matcher.tokens[len(self._ends) - 1 : prefix.length]:
            self._text += pieces[token]
            self._ends.append(len(self._text))
        return bytes(self._text)

    def state_after(self, text: bytes) -> State | None:
        known, state = self._known if text.startswith(self._known[0]) else (b"", self._start)
        return state.feed(text[len(known) :]) if text != known else state

    def remember(self, text: bytes) -> None:
        """Later values need not be read from the answer's start."""
        if state := self.state_after(text := self.answer[: self._ends[self._tokens_in(len(text))]]):
            self._known = text, state

    def _tokens_in(self, size: int) -> int:
        return bisect_right(self._ends, size) - 1

    def has_room(self, tokens: int) -> bool:
        """For so many more, and then for the witness."""
        prefix, length = self._progress.prefix, self.length + tokens
        is_near = length <= 3 * prefix.length + _MOST_EXTRA_TOKENS
        return is_near and length + len(prefix.witness.tokens) <= self._room

    def part(self) -> None:
        if self.parted_at is None:
            self.parted_at = self._progress.prefix.length

    def substitute(self, shown: list[int], gain: list[int]) -> list[int]:
        """`gain` with `shown` for its first token, unless the answer may need the room."""
        progress, more = self._progress, len(shown) + len(gain) - 1
        if self.length + more - progress.finished + progress.left > self._room:
            return gain
        keep = progress.prefix.length + progress.finished - len(gain)
        self._progress.edits.append(Edit(self.length + len(shown), keep, gain[:1], "respelled"))
        return shown + gain[1:]

    def hold(self, is_settled: bool) -> int | None:
        """The first of the answer's tokens that may still change, if any may."""
        progress = self._progress
        if self.parted_at is not None:
            return self.settled
        if is_settled:
            self.settled = progress.prefix.length
            return None
        if scalar := progress.prefix.state.scalar(text := self.answer):
            offset = len(text) - scalar.pending
            if scalar.extent != "escape":
                cut = last_break(text[scalar.start :]) if scalar.extent == "end" else None
                offset = scalar.member if cut is None else scalar.start + cut
            self.settled = max(self.settled, self._tokens_in(offset))
        return self.settled

    def with_forced_prefix(self, text: bytes) -> bytes:
        """An answer cannot go back into what is settled, which every value here would share."""
        settled = self.answer[: self._ends[self.settled]]
        return settled if settled.startswith(text) else text

    def rewrite(self, text: bytes, shown: int, origin: Origin) -> Refusal | None:
        """Makes `text` the answer, while the history gains `shown` tokens.

        After a refusal the answer is as it was, or shorter, and still has a witness.
        """
        progress, old = self._progress, self.answer
        keep = self._tokens_in(shared_length(old, text))
        state = self.state_after(old[: self._ends[keep]])
        dropped = progress.prefix.length - keep
        if state is None or keep < self.settled or not self.has_room(shown + dropped):
            return Refusal.DEAD_END
        if dropped:
            progress.rewind(keep, state)
            del self._text[self._ends[keep] :], self._ends[keep + 1 :]
            self.parted_at = min(keep, self.parted_at or 0)
        tokens = tuple(progress.vocabulary.spell(text[len(self._text) :]))
        if not tokens:
            return None if text == self._text else Refusal.DEAD_END
        self._leave_room(shown - len(tokens))
        if not isinstance(proposal := progress.propose(tokens), Transition):
            return proposal
        progress.take(proposal, origin)
        return None

    def rejoin(self, shown: int, fate: Fate) -> None:
        """From here on the two gain the same tokens, once the history has `shown` more."""
        prefix, keep = self._progress.prefix, self.parted_at or 0
        tokens = prefix.matcher.tokens[keep : prefix.length]
        self._progress.edits.append(Edit(self.length + shown, keep, tokens, fate))
        self.parted_at = None
        self._leave_room(shown)

    def _leave_room(self, more: int) -> None:
        """What the history has over the answer comes off the budget, if the context is short."""
        progress = self._progress
        extra = self.length + more - progress.prefix.length
        progress.options = replace(
            progress.options, max_tokens=min(self._budget, self._room - extra)
        )
