"""The guarantee: an answer grows only by transitions that come with proof that it can still end."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from ..errors import ConstraintError
from ..masks.matcher import Matcher
from ..state import State
from ..tokens.speller import Tokens
from ..tokens.vocabulary import Vocabulary
from ..work import WorkLimit

_MAX_ENDINGS = 8
_MAX_FIRST_ENDINGS = 32
MAX_SEARCH_WORK = 40_000
_FRONT = 64
_VERIFIED = 24
"""llguidance checks so many tokens of a witness. Further on, it repeats those checked before."""


class Witness(NamedTuple):
    """A valid ending, and a way to spell it."""

    data: bytes
    tokens: Tokens


class Transition(NamedTuple):
    """Tokens that may be added, with the state and the witness that follow them."""

    tokens: Tokens
    data: bytes
    state: State
    witness: Witness
    is_cramped: bool = False
    """Whether it would have had another witness, had there been more room."""


class Refusal(Enum):
    DEAD_END = auto()
    OVER_BUDGET = auto()


class Prefix:
    """The answer so far. It always holds a witness, so it can always take one more `Transition`."""

    def __init__(
        self, vocabulary: Vocabulary, matcher: Matcher, state: State, witness: Witness
    ) -> None:
        self._pieces = vocabulary.pieces
        self._speller = vocabulary.speller
        self.matcher = matcher
        self.witness = witness
        self.length = 0
        self._state = state
        self._fed = 0
        self._last_read: tuple[State, bytes, State | None] = state, b"", state

    @property
    def state(self) -> State:
        """It catches up only when it is asked for, which remembered steps never do."""
        if self._fed < self.length:
            state = self._state.feed(self.data(self._fed))
            if state is None:
                raise RuntimeError("The recogniser rejects a step that was remembered.")
            self._state, self._fed = state, self.length
        return self._state

    def after(self, data: bytes) -> State | None:
        """The state that `data` would lead to. A step often asks twice about its token."""
        state, last = self.state, self._last_read
        if last[0] is not state or last[1] != data:
            last = self._last_read = state, data, state.feed(data)
        return last[2]

    def data(self, start: int = 0) -> bytes:
        return b"".join([self._pieces[t] for t in self.matcher.tokens[start : self.length]])

    def propose(self, tokens: Tokens, room: float) -> Transition | Refusal:
        """The transition that adds `tokens`, if they and an ending fit in `room` tokens."""
        data = b"".join([self._pieces[token] for token in tokens])
        held = self.witness
        if held.tokens[: len(tokens)] == tokens and len(held.tokens) <= room:
            rest = Witness(held.data[len(data) :], held.tokens[len(tokens) :])
            state = self.after(data)
            return Transition(tokens, data, state, rest) if state else Refusal.DEAD_END
        try:
            with WorkLimit(MAX_SEARCH_WORK):
                return self._search(tokens, data, room)
        except (RecursionError, ConstraintError):  # too deep or too involved to find an ending
            return Refusal.DEAD_END

    def _search(self, tokens: Tokens, data: bytes, room: float) -> Transition | Refusal:
        state = self.after(data) if data else None
        if state is None:
            return Refusal.DEAD_END
        refusal = Refusal.DEAD_END
        for ending in self._endings(data, state):
            spelled = self._spell(ending, room - len(tokens))
            if spelled is Refusal.OVER_BUDGET:
                refusal = spelled
            elif isinstance(spelled, tuple) and self.matcher.allows(tokens + spelled[:_VERIFIED]):
                return Transition(
                    tokens, data, state, Witness(ending, spelled), refusal is Refusal.OVER_BUDGET
                )
        return refusal

    def other_first_tokens(self) -> list[int]:
        """How the other known endings begin."""
        endings: list[bytes] = []
        with suppress(RecursionError, ConstraintError), WorkLimit(MAX_SEARCH_WORK):
            endings = list(islice(self.state.endings(), _MAX_ENDINGS))
        return [tokens[0] for e in endings if (tokens := self._speller.spell(e[:_FRONT]))]

    def take(self, transition: Transition) -> None:
        self.extend(transition.tokens, transition.witness)
        self._state, self._fed = transition.state, self.length

    def extend(self, tokens: Sequence[int], witness: Witness) -> None:
        """Adds tokens that are known to leave `witness` as an ending."""
        self.matcher.tokens += tokens
        self.witness = witness
        self.length += len(tokens)

    def rewind(self, length: int, state: State) -> None:
        """Back to `state`, after so many tokens. At worst, those that go begin its witness."""
        dropped = tuple(self.matcher.tokens[length:])
        self.witness = Witness(self.data(length) + self.witness.data, dropped + self.witness.tokens)
        self.matcher.rewind(length)
        self._state, self._fed, self.length = state, length, length
        with suppress(RecursionError, ConstraintError), WorkLimit(MAX_SEARCH_WORK):
            for ending in islice(state.endings(), 1):
                tokens = self._spell(ending, len(self.witness.tokens))
                if isinstance(tokens, tuple) and self.matcher.allows(tokens[:_VERIFIED]):
                    self.witness = Witness(ending, tokens)

    def _endings(self, data: bytes, state: State) -> Iterator[bytes]:
        if self.witness.data.startswith(data):
            yield self.witness.data[len(data) :]
        yield from islice(state.endings(), _MAX_ENDINGS)

    def _spell(self, ending: bytes, room: float) -> Tokens | Refusal:
        if len(ending) > room * self._speller.longest:
            return Refusal.OVER_BUDGET
        tokens = self._speller.spell(ending)
        if tokens is None:
            return Refusal.DEAD_END
        return tokens if len(tokens) <= room else Refusal.OVER_BUDGET


def first_witness(state: State, vocabulary: Vocabulary) -> Witness | None:
    """The cheapest ending of an empty answer that the recogniser confirms."""
    spelled = (
        (e, vocabulary.speller.spell(e)) for e in islice(state.endings(), _MAX_FIRST_ENDINGS)
    )
    witnesses = (Witness(ending, tokens) for ending, tokens in spelled if tokens is not None)
    for witness in sorted(witnesses, key=lambda witness: len(witness.tokens)):
        if (end := state.feed(witness.data)) is not None and end.accepting:
            return witness
    return None
