"""Decodes one sequence under a constraint and a budget."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from typing import Literal

from . import masks
from .speller import Tokens
from .stops import StopWatcher
from .vocabulary import Vocabulary
from .witness import Answer, Refusal, Step
from .work import spent

_MAX_VETOES = 3
"""After this many at one position, the model chooses only among tokens that are known to work."""
_MAX_TRIALS = 32
"""The most tokens that one step tries out, since it runs in the engine's loop."""
_STEERING_WORK = 1000
"""Trials stop after this much work, and a veto takes care of the tokens that were not tried."""
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))

Origin = Literal["model", "jump", "budget"]
"""Who put a token in the answer. A jumped token was forced by the constraint."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """How an answer came about."""

    closed_at: str | int | None = None
    """Where the budget first stepped in: a JSON Pointer, or else an offset in characters."""
    truncated: bool = False
    """Whether the budget cut the answer off, which it does only if told not to close."""
    stop_offset: int | None = None
    """The offset in bytes at which a stop string ends the text."""
    jumped: int = 0
    vetoes: int = 0
    limited_parts: Sequence[str] = ()
    """The named parts that used up a limit of their own."""
    steps: int = 0
    """The forward passes that it took. Only the processor's host can fill in this and the next."""
    seconds: float = 0
    """The time spent in the processor."""


@dataclass(frozen=True, slots=True)
class Options:
    """The arguments of `Constraint.processor`."""

    max_tokens: int
    jump: bool
    close: bool
    min_tokens: int
    stop: Sequence[str]
    part_limits: Mapping[str, int]
    unclosed_parts: Collection[str]


class Processor:
    """Call `fill_mask`, sample a token and pass it to `advance`, until it is `finished`.

    Masks ignore the budget, and only the sampled token is checked against it. So the model keeps
    every choice that fits, and a step stays cheap.
    """

    def __init__(self, answer: Answer, vocabulary: Vocabulary, options: Options) -> None:
        self._answer = answer
        self._vocabulary = vocabulary
        self._options = options
        self._stops = StopWatcher(options.stop, answer.state) if options.stop else None
        self._characters = 0
        self._part_lengths: Counter[str | None] = Counter()
        self._vetoed: list[int] = []
        self._choices: list[int] | None = None  # when set, all that the next mask allows
        self.outcome = Outcome()
        self.origins: list[Origin] = []
        """One for each token of the answer."""
        self.finished = False

    def start(self) -> list[int]:
        """The tokens that are forced before the first step. It is optional to ask."""
        return self._jump()

    def fill_mask(self, row: masks.Row) -> None:
        """Sets the bits of the allowed tokens in a contiguous row. There is always one."""
        choices = self._choices or self._dictated()
        if choices is None:
            self._fill_from_grammar(row)
            if self._answer.state.has_loose_mask:
                choices = self._viable(row)
            if not choices and (choices is not None or not row.any()):
                choices = [self._way_out()]
        if choices:
            row.fill(0)
            masks.allow(row, choices)

    def advance(self, token: int) -> list[int]:
        """The tokens that the answer gains. None at all is a veto: fill the mask and resample."""
        if self.finished:
            raise RuntimeError("The answer is already finished.")
        emitted = self._emit(token, self._dictator if self._choices == [token] else "model")
        if isinstance(emitted, Refusal):
            emitted = self._overrule(token, emitted)
        return emitted + self._jump() if emitted else []

    @contextmanager
    def lookahead(self) -> Iterator["Processor"]:
        """A twin to advance through draft tokens. This one must rest meanwhile, and is unmoved."""
        twin = copy(self)
        twin._answer, twin._stops = copy(self._answer), copy(self._stops)
        twin._part_lengths, twin._vetoed = self._part_lengths.copy(), self._vetoed.copy()
        twin.origins = []
        with self._answer.guide.excursion():
            yield twin

    @property
    def forced_bytes(self) -> bytes:
        """What must come next. After a jump, it is text that a token could merge with more."""
        return self._answer.guide.forced_bytes(self._answer.state)

    @property
    def _left(self) -> int:
        return self._options.max_tokens - self._answer.length

    @property
    def _must_end(self) -> bool:
        state = self._answer.state
        if self.finished or self.outcome.stop_offset is not None or self.outcome.truncated:
            return True
        return state.accepting and self._answer.guide.is_exhausted

    @property
    def _may_end(self) -> bool:
        long_enough = self._answer.length >= self._options.min_tokens or self._left == 0
        return self._answer.state.accepting and long_enough

    @property
    def _dictator(self) -> Origin:
        """Who chose a token that the model had no say in."""
        part = self._answer.state.part if self._options.part_limits else None
        closing = self.outcome.closed_at is not None or (part and self._is_spent(part))
        return "budget" if closing else "jump"

    def _way_out(self) -> int:
        """The next token on the known way to the end."""
        witness = self._answer.witness.tokens
        return witness[0] if witness and self._left else self._vocabulary.eos_token

    def _dictated(self) -> list[int] | None:
        """The tokens to allow where the grammar has no say."""
        if self._must_end:
            return list(self._vocabulary.eos_tokens)
        if self._left == 0 and self._answer.witness.tokens:
            return [self._way_out()]
        part = self._answer.state.part if self._options.part_limits else None
        if part and self._is_spent(part):
            return [self._way_out()]
        return None

    def _fill_from_grammar(self, row: masks.Row) -> None:
        if (mask := self._answer.guide.mask(self._answer.state)) is not None:
            masks.fill(row, mask)
        else:  # the witness is all that is left
            self._note_closing()
            row.fill(0)
        (masks.allow if self._may_end else masks.forbid)(row, self._vocabulary.eos_tokens)
        masks.forbid(row, self._vetoed)

    def _viable(self, row: masks.Row) -> list[int] | None:
        """Where a loose mask allows few tokens, trying them all is cheaper than a veto."""
        tokens = masks.few_allowed_tokens(row, _MAX_TRIALS)
        if tokens is None:
            return None
        enough = spent() + _STEERING_WORK
        return [t for t in tokens if spent() > enough or self._try(t) is not Refusal.DEAD_END]

    def _try(self, token: int) -> Step | Refusal | None:
        """What adding `token` would do. None stands for the end of the answer."""
        if token not in self._vocabulary.eos_tokens:
            return Refusal.DEAD_END if self._must_end else self._propose((token,))
        offered = self._choices is not None and token in self._choices
        may_end = self._answer.state.accepting or self._must_end or self._left == 0
        return None if may_end or offered else Refusal.DEAD_END

    def _propose(self, tokens: Tokens) -> Step | Refusal:
        options = self._options
        if len(tokens) > self._left:
            return Refusal.OVER_BUDGET
        step = self._answer.propose(tokens, self._left if options.close else math.inf)
        if step is Refusal.OVER_BUDGET and options.unclosed_parts:
            unbounded = self._answer.propose(tokens, math.inf)
            if isinstance(unbounded, Step) and self._may_overrun(unbounded):
                return unbounded
        return step

    def _may_overrun(self, step: Step) -> bool:
        already = len(self._answer.witness.tokens) > self._left
        return already or step.state.part in self._options.unclosed_parts

    def _emit(self, token: int, origin: Origin) -> list[int] | Refusal:
        step = self._try(token)
        if isinstance(step, Refusal):
            return step
        if step is not None:
            return self._take(step, origin)
        if self.outcome.stop_offset is None and not self._answer.state.accepting:
            self.outcome = replace(self.outcome, truncated=True)
        self.finished = True
        return [token]

    def _take(self, step: Step, origin: Origin) -> list[int]:
        self.origins += [origin] * len(step.tokens)
        if self._options.part_limits:
            self._count_in_part(step)
        self._answer.take(step)
        self._characters += len(step.data.translate(None, _CONTINUATION_BYTES))
        self._choices, self._vetoed = None, []
        if self._stops is not None:
            offset = self._stops.watch(step.data)
            if offset is not None and self._answer.length > self._options.min_tokens:
                self.outcome = replace(self.outcome, stop_offset=offset)
        return list(step.tokens)

    def _count_in_part(self, step: Step) -> None:
        part = step.state.part
        if part == self._answer.state.part or not step.state.is_at_seam:
            self._part_lengths[part] += len(step.tokens)
        if part and self._is_spent(part) and part not in self.outcome.limited_parts:
            self.outcome = replace(self.outcome, limited_parts=(*self.outcome.limited_parts, part))

    def _is_spent(self, part: str) -> bool:
        return self._part_lengths[part] >= self._options.part_limits.get(part, math.inf)

    def _overrule(self, token: int, refusal: Refusal) -> list[int]:
        """Vetoes `token`, or takes the only one that is left in its place."""
        if token == self._way_out():
            return self._force(token)
        self._vetoed.append(token)
        if refusal is Refusal.OVER_BUDGET and not self._is_respelling(token):
            self._note_closing()
        if refusal is Refusal.OVER_BUDGET or len(self._vetoed) >= _MAX_VETOES:
            self._choices = self._dictated() or self._fitting()
        if self._options.jump and self._choices and len(self._choices) == 1:
            return self._force(self._choices[0])
        self.outcome = replace(self.outcome, vetoes=self.outcome.vetoes + 1)
        return []

    def _force(self, token: int) -> list[int]:
        emitted = self._emit(token, self._dictator)
        if isinstance(emitted, Refusal):
            raise RuntimeError(f"The recogniser rejects its own ending, at token {token}.")
        return emitted

    def _is_respelling(self, token: int) -> bool:
        """Whether the witness only writes the same forced text in fewer tokens."""
        forced = self._answer.guide.forced_bytes(self._answer.state)
        pieces = (self._vocabulary.pieces[each] for each in (token, self._way_out()))
        return all(piece and forced.startswith(piece) for piece in pieces)

    def _note_closing(self) -> None:
        if not self._options.close and self._left == 0:
            self.outcome = replace(self.outcome, truncated=True)
        elif self.outcome.closed_at is None:
            pointer = self._answer.state.pointer
            place = self._characters if pointer is None else pointer
            self.outcome = replace(self.outcome, closed_at=place)

    def _fitting(self) -> list[int]:
        """The tokens that are known to fit. Of a wide mask, only likely ones are tried."""
        if self._left == 0:
            return [self._way_out()]
        row = masks.new_row(self._vocabulary)
        self._fill_from_grammar(row)
        tokens = masks.few_allowed_tokens(row, _MAX_TRIALS)
        if tokens is None:
            tokens = self._answer.other_first_tokens()
        enough = spent() + _STEERING_WORK
        fitting = [t for t in tokens if spent() <= enough and not isinstance(self._try(t), Refusal)]
        return list(dict.fromkeys([self._way_out(), *fitting]))

    def _jump(self) -> list[int]:
        emitted: list[int] = []
        while self._options.jump and not self.finished and (forced := self._take_forced()):
            emitted += forced
        if emitted:
            count = len(emitted) - self.finished
            self.outcome = replace(self.outcome, jumped=self.outcome.jumped + count)
        return emitted

    def _take_forced(self) -> list[int]:
        if dictated := self._dictated():
            return self._force(dictated[0])
        if self._answer.state.accepting:
            return []
        forced = self._answer.guide.forced_tokens(self._answer.state)
        if not forced:
            return []
        for tokens in (forced, forced[:1]):
            if isinstance(step := self._propose(tokens), Step):
                return self._take(step, "jump")
        if step is Refusal.OVER_BUDGET and self._is_respelling(forced[0]):
            return self._force(self._way_out())
        return []
