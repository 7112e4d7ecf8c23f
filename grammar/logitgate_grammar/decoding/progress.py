"""An answer within its budget: which tokens it can take, and the record of those that it took."""

import math
from copy import copy
from dataclasses import replace

from ..tokens.speller import Tokens
from ..tokens.vocabulary import Vocabulary
from .outcome import Options, Origin, Outcome
from .part_limits import PartLimits
from .stops import StopWatcher
from .witness import Prefix, Refusal, Transition

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Progress:
    def __init__(self, prefix: Prefix, vocabulary: Vocabulary, options: Options) -> None:
        self.prefix = prefix
        self.vocabulary = vocabulary
        self.options = options
        self._stops = StopWatcher(options.stop, prefix.state) if options.stop else None
        self._limits = PartLimits(options.part_limits)
        self._characters = 0
        self.vetoed: tuple[int, ...] = ()
        self.choices: list[int] | None = None  # when set, all that the next mask allows
        self.outcome = Outcome()
        self.origins: list[Origin] = []
        self.finished = False

    def twin(self) -> "Progress":
        twin = copy(self)
        twin.prefix, twin.origins = copy(self.prefix), []
        twin._stops, twin._limits = copy(self._stops), copy(self._limits)
        return twin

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
    def dictator(self) -> Origin:
        """Who chose a token that the model had no say in."""
        closing = self.outcome.closed_at is not None or self._limits.spent_part(self.prefix.state)
        return "budget" if closing else "jump"

    def way_out(self) -> int:
        """The next token on the known way to the end."""
        witness = self.prefix.witness.tokens
        return witness[0] if witness and self.left else self.vocabulary.eos_token

    def dictated(self) -> list[int] | None:
        """The tokens to allow where the grammar has no say."""
        if self._must_end:
            return list(self.vocabulary.eos_tokens)
        is_spent = self.left == 0 and self.prefix.witness.tokens
        return [self.way_out()] if is_spent or self._limits.spent_part(self.prefix.state) else None

    def attempt(self, token: int) -> Transition | Refusal | None:
        """What adding `token` would do. None stands for the end of the answer."""
        if token not in self.vocabulary.eos_tokens:
            return Refusal.DEAD_END if self._must_end else self.propose((token,))
        offered = self.choices is not None and token in self.choices
        may_end = self.prefix.state.accepting or self._must_end or self.left == 0
        return None if may_end or offered else Refusal.DEAD_END

    def propose(self, tokens: Tokens) -> Transition | Refusal:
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
        if self.outcome.stop_offset is None and not self.prefix.state.accepting:
            self.outcome = replace(self.outcome, truncated=True)
        self.finished = True
        return [token]

    def force(self, token: int) -> list[int]:
        emitted = self.emit(token, self.dictator)
        if isinstance(emitted, Refusal):
            raise RuntimeError(f"The recogniser rejects its own ending, at token {token}.")
        return emitted

    def take(self, transition: Transition, origin: Origin) -> list[int]:
        self.origins += [origin] * len(transition.tokens)
        self._limits.count(self.prefix.state, transition.state, len(transition.tokens))
        self.prefix.take(transition)
        part, limited = self._limits.spent_part(transition.state), self.outcome.limited_parts
        if part and part not in limited:
            self.outcome = replace(self.outcome, limited_parts=(*limited, part))
        self._characters += len(transition.data.translate(None, _CONTINUATION_BYTES))
        self.choices, self.vetoed = None, ()
        offset = self._stops.watch(transition.data) if self._stops else None
        if offset is not None and self.prefix.length > self.options.min_tokens:
            self.outcome = replace(self.outcome, stop_offset=offset)
        return list(transition.tokens)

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
            place = self._characters if pointer is None else pointer
            self.outcome = replace(self.outcome, closed_at=place)
