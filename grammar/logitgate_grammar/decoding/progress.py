"""An answer within its limits: which tokens it can take, and the record of those that it took."""

import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from ..composed.parts import Span, agreed_spans, last_spans
from ..composed.state import ComposedState
from ..state import State
from ..tokens.speller import Tokens
from ..tokens.vocabulary import CONTINUATION_BYTES, Vocabulary
from .interface import Conflict, Edit, Options, Origin, Outcome
from .unmasked import Refused
from .witness import Prefix, Refusal, Transition

Charge = tuple[str | None, int]
"""A part, and the tokens that count against it."""


def charge(before: State, after: State, tokens: int) -> Charge:
    part = after.part
    return part, tokens if part == before.part or not after.is_at_seam else 0


class PartLimits(dict[str | None, int]):
    """Immutable."""

    def after(self, charges: Iterable[Charge]) -> "PartLimits":
        limits = self
        for part, tokens in charges:
            if part in self:
                limits = PartLimits({**limits, part: limits[part] - tokens})
        return limits

    def left(self, part: str | None) -> float:
        return self.get(part, math.inf)

    def is_spent(self, part: str | None) -> bool:
        return self.left(part) <= 0

    def spent_part(self, state: State) -> str | None:
        """The part being written, if it has used up its limit."""
        part = state.part if self else None
        return part if self.is_spent(part) else None


class Stop(NamedTuple):
    state: State
    """The state where the text ends."""
    cut: int
    """How many of the last bytes of text go."""


class StopWatcher:
    """Finds the first stop string before which the answer is complete, or after, if it is kept."""

    def __init__(self, stops: Sequence[str], start: State, is_kept: bool = False) -> None:
        self._is_kept = is_kept
        self._stops = [stop.encode() for stop in stops if stop]
        self._first_bytes = bytes({stop[0] for stop in self._stops})
        self.held = b""
        """The end of the text, as far as it may be the beginning of a stop string."""
        self._state = start  # the state before `held`, if there is any

    def is_clear(self, data: bytes) -> bool:
        """Whether no stop string begins in `data`, or may begin at its end."""
        if len(data.translate(None, self._first_bytes)) == len(data):
            return True
        return not any(stop in data for stop in self._stops) and not self._open_end(data)

    def watch(self, before: State, data: bytes) -> Stop | None:
        """Reads on, from the state before `data`."""
        state, seen, recent = self._state if self.held else before, len(self.held), self.held + data
        self.held = self._open_end(recent)
        if self.held:
            self._state = state.feed(recent[: -len(self.held)]) or state
        for start, end in sorted(self._places(recent, seen)):
            reached = state.feed(recent[:end])
            if reached and reached.accepting:
                at_start = reached if start == end else state.feed(recent[:start])
                if at_start and not at_start.is_scaffolding(recent[start:]):
                    return Stop(reached, _text_length(recent[end:]))
        return None

    def _places(self, recent: bytes, seen: int) -> set[tuple[int, int]]:
        """Where each stop string that ends after `seen` bytes starts, and the text would end."""
        places = set()
        for stop in self._stops:
            start = max(seen - len(stop), -1)
            while (start := recent.find(stop, start + 1)) >= 0:
                places.add((start, start + len(stop) * self._is_kept))
        return places

    def _open_end(self, data: bytes) -> bytes:
        earliest = len(data)
        for stop in self._stops:
            start = data.find(stop[0], max(len(data) - len(stop) + 1, 0), earliest)
            while start >= 0 and not stop.startswith(data[start:]):
                start = data.find(stop[0], start + 1, earliest)
            earliest = earliest if start < 0 else start
        return data[earliest:]


def _text_length(data: bytes) -> int:
    """Special tokens add no text. Their stand-ins take three bytes, which begin ED A0 to ED BF."""
    specials = sum(after[:1] >= b"\xa0" for after in data.split(b"\xed")[1:])
    return len(data) - 3 * specials


class Progress:
    def __init__(self, prefix: Prefix, vocabulary: Vocabulary, options: Options) -> None:
        self.prefix = prefix
        self.vocabulary = vocabulary
        self.options = options
        stop = options.stop
        self.stops = StopWatcher(stop, prefix.state, options.keep_stop) if stop else None
        self.limits = PartLimits(options.part_limits.items())
        self.vetoed: tuple[int, ...] = ()
        self.choices: list[int] | None = None  # when set, all that the next mask allows
        self.chooser: Origin = "model"  # or whatever has narrowed its choice of the next token
        self.conflicts: dict[tuple[int, str], Conflict] = {}
        self.outcome = Outcome()
        self.jumped = 0  # it changes too often to be kept in `outcome`
        self.origins: list[Origin] = []
        self.spans: list[Span] = []
        self.divided = 0  # the bytes that spans cover
        self.finished = False
        self.proposals: list[Transition | Refusal] = []  # since the step began
        self.refused: Refused | None = None  # why the last step was left for a detour
        self.masked: dict[int, bool] = {}  # by their starts, values to mask, and if reported
        self.omitted: set[int] = set()
        self.declined: list[Conflict] = []
        self.edits: list[Edit] = []

    def fork(self) -> "Progress":
        fork = copy(self)
        fork.prefix, fork.stops = copy(self.prefix), copy(self.stops)
        fork.origins, fork.spans, fork.proposals = [], [], []
        fork.conflicts, fork.declined, fork.edits = {}, [], []
        return fork

    @property
    def left(self) -> int:
        return self.options.max_tokens - self.prefix.length

    @property
    def _must_end(self) -> bool:
        if self.finished or self.outcome.stop_offset is not None or self.outcome.truncated:
            return True
        return self.prefix.state.accepting and self.prefix.matcher.is_exhausted

    @property
    def may_end(self) -> bool:
        long_enough = self.prefix.length >= self.options.min_tokens or self.left == 0
        return self.prefix.state.accepting and long_enough

    @property
    def forced_by(self) -> Origin:
        """Who chose a token that the model had no say in."""
        closing = self.outcome.closed_at is not None or self.limits.spent_part(self.prefix.state)
        return "budget" if closing else "jump"

    @property
    def listens(self) -> bool:
        """Whether the model's own choices still count. If not, a reply says so by other means."""
        is_cut = self.outcome.stop_offset is not None or self.outcome.truncated or self.left == 0
        return not (is_cut or self.choices or self.forced_by == "budget")

    def way_out(self) -> int:
        """The next token on the known way to the end."""
        witness = self.prefix.witness.tokens
        return witness[0] if witness and self.left else self.vocabulary.eos_token

    def forced(self) -> list[int] | None:
        """The tokens to allow where the grammar has no say."""
        if self._must_end:
            return list(self.vocabulary.eos_tokens)
        is_spent = self.left == 0 and self.prefix.witness.tokens
        return [self.way_out()] if is_spent or self.limits.spent_part(self.prefix.state) else None

    def attempt(self, token: int) -> Transition | Refusal | None:
        """What adding `token` would do. None stands for the end of the answer."""
        if token not in self.vocabulary.eos_tokens:
            return Refusal.DEAD_END if self._must_end else self.propose((token,))
        offered = self.choices is not None and token in self.choices
        may_end = self.prefix.state.accepting or self._must_end or self.left == 0
        return None if may_end or offered else Refusal.DEAD_END

    def propose(self, tokens: Tokens) -> Transition | Refusal:
        self.proposals.append(proposal := self._propose(tokens))
        return proposal

    def _propose(self, tokens: Tokens) -> Transition | Refusal:
        if len(tokens) > self.left:
            return Refusal.OVER_BUDGET
        transition = self.prefix.propose(tokens, self.left if self.options.close else math.inf)
        if transition is Refusal.OVER_BUDGET and self.options.unclosed_parts:
            unbounded = self.prefix.propose(tokens, math.inf)
            if isinstance(unbounded, Transition) and self._may_overrun(unbounded):
                return unbounded
        return transition

    def _may_overrun(self, transition: Transition) -> bool:
        already = len(self.prefix.witness.tokens) > self.left
        return already or transition.state.part in self.options.unclosed_parts

    def emit(self, token: int, origin: Origin) -> list[int] | Refusal:
        transition = self.attempt(token)
        if isinstance(transition, Refusal):
            return transition
        if transition is not None:
            return self.take(transition, origin)
        if self.outcome.stop_offset is None:
            self._divide(last_spans, self.prefix.state)
            if not self.prefix.state.accepting:
                self.outcome = replace(self.outcome, truncated=True)
        self.finished = True
        return [token]

    def force(self, token: int) -> list[int]:
        emitted = self.emit(token, self.forced_by)
        if isinstance(emitted, Refusal):
            raise RuntimeError(f"The recogniser rejects its own ending, at token {token}.")
        return emitted

    def take(self, transition: Transition, origin: Origin) -> list[int]:
        before, state, count = self.prefix.state, transition.state, len(transition.tokens)
        self.prefix.take(transition)
        self.origins += [origin] * count
        self.choices, self.vetoed, self.chooser = None, (), "model"
        if self.options.part_limits:
            self._count_in_part(charge(before, state, count))
        stop = self.stops.watch(before, transition.data) if self.stops else None
        if stop and self.prefix.length > self.options.min_tokens:
            self._stop(stop)
        elif not (self.stops and self.stops.held):  # a stop could change how that is divided
            self._divide(agreed_spans, state)
        return list(transition.tokens)

    def rewind(self, length: int, state: State) -> None:
        """Only within a part. A span of negative length takes back what was divided."""
        self.limits = self.limits.after([(self.prefix.state.part, length - self.prefix.length)])
        self.prefix.rewind(length, state)
        del self.origins[length:]
        self.choices, self.vetoed, self.chooser = None, (), "model"
        if self.stops:
            self.stops = StopWatcher(self.options.stop, state, self.options.keep_stop)
        if isinstance(state, ComposedState) and state.offset < self.divided:
            self.spans.append(Span(None, state.offset - self.divided, False))
            self.divided = state.offset

    def _count_in_part(self, counted: Charge) -> None:
        self.limits = self.limits.after([counted])
        part, limited = counted[0], self.outcome.limited_parts
        if part and self.limits.is_spent(part) and part not in limited:
            self.outcome = replace(self.outcome, limited_parts=(*limited, part))

    def _stop(self, stop: Stop) -> None:
        text = b"".join(map(self.vocabulary.token_bytes, self.prefix.matcher.tokens))
        self.outcome = replace(self.outcome, stop_offset=len(text) - stop.cut)
        self._divide(last_spans, stop.state)

    def _divide(self, spans_of: Callable[[ComposedState, int], list[Span]], state: State) -> None:
        if isinstance(state, ComposedState):
            self.spans += (spans := spans_of(state, self.divided))
            self.divided += sum(span.length for span in spans)

    def is_respelling(self, token: int) -> bool:
        """Whether the witness only writes the same forced text in fewer tokens."""
        forced = self.prefix.matcher.forced_bytes(self.prefix.state)
        pieces = (self.vocabulary.pieces[each] for each in (token, self.way_out()))
        return all(piece and forced.startswith(piece) for piece in pieces)

    def note_closing(self) -> None:
        if not self.options.close and self.left == 0:
            self.outcome = replace(self.outcome, truncated=True)
        elif self.outcome.closed_at is None:
            pointer = self.prefix.state.pointer
            characters = len(self.prefix.data().translate(None, CONTINUATION_BYTES))
            place = characters if pointer is None else pointer
            self.outcome = replace(self.outcome, closed_at=place)
