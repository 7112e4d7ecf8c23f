"""A sequence's processor as the engine's loop sees it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from time import perf_counter

from greenlet import GreenletExit

from logitgate.engine.base import Notes, ProcessorSpec, dump_outcome
from logitgate.engine.drafts import Drafter
from logitgate.engine.line_breaks import LineBreaks
from logitgate.engine.preferences import Odds, chance_of
from logitgate.engine.slices import Account, Slicer, Task
from logitgate.errors import EngineError
from logitgate_grammar import Constraint, Processor
from logitgate_grammar.masks.rows import Row, allows, as_row, few_allowed_tokens, mask_bytes, only

logger = logging.getLogger(__name__)

_UNWATCHED_STEPS = 32

Guess = Callable[[Processor, Row, Sequence[int]], int | None]


class HostedProcessor:
    """Never raises once built: an exception in the scheduler would end every request.

    Its `mask` is always ready. A step whose work outlasts a slice leaves it late, and its sequence
    must then wait for `take_late`.
    """

    def __init__(
        self, spec: ProcessorSpec, constraint: Constraint, account: Account, slicer: Slicer
    ) -> None:
        self._processor = spec.processor(constraint)
        opening = self._processor.start() if spec.jump else []
        if tuple(opening[: len(spec.opening)]) != spec.opening:
            raise EngineError("the prompt does not end with this constraint's opening")
        self._spec = spec
        self._constraint = constraint  # while it lives, other choices share its index of passages
        self._vocabulary = constraint.vocabulary
        self._slicer = slicer
        self.account = account
        self.jumps = spec.jump
        self.is_weighed = spec.is_weighed
        self.has_failed = False
        self.late: Task | None = None
        self.report: str | None = None
        """The outcome as text, once the answer has ended."""
        self._owed = opening[len(spec.opening) :]
        """Tokens that the processor has taken, and the engine has not yet been given."""
        self._next_mask = b"" if self._processor.finished else self._processor.mask()
        self.mask = only(self._owed[:1], self._vocabulary) if self._owed else self._next_mask
        self._breaks = LineBreaks(self._vocabulary, spec.spare_tokens if spec.mend else 0)
        self._sampled: list[int] = []
        self._drafter: Drafter | None = None
        self._drafted: tuple[int, list[bytes]] = -1, []
        """The masks along a draft, after the step that it was made at."""
        self._has_departed = False
        self._noted_origins, self._noted_spans, self._noted_conflicts = len(spec.opening), 0, 0
        self._chances: list[tuple[int, float]] = []
        self._unsent: list[int] = []
        self._unsent_steps, self._batch = 0, 1  # the first token is timed
        self._steps = self._dictated = 0
        self._seconds = 0.0

    def jump_chance(self) -> float:
        """How likely the next step is to leave the history that the model runner expects."""
        if self._owed:
            return float(len(self._owed) > 1 and self._processor.finished)
        return self._processor.jump_chance() if self.jumps else 0

    def advance(
        self, sampled: list[int], wanted: Sequence[int] = (), odds: Sequence[Odds] = ()
    ) -> bool:
        """True if the answer plainly gains what was sampled. If not, ask `release`.

        `wanted` has the first choice before the mask at each position, if the engine knows it.
        """
        started, processor = perf_counter(), self._processor
        self._steps += 1
        self.account.steps += 1
        if self.late or self.has_failed:
            return False
        is_simple = len(sampled) == 1 and self._breaks.openers.isdisjoint((*sampled, *wanted))
        if self._owed:
            self._dictated += 1
        elif is_simple and (gain := processor.known_step(*sampled, *wanted)) is not None:
            if odds:
                self._weigh(gain, sampled[0], odds[0])
            mask = processor.known_mask()
            if mask is not None and gain == sampled:
                self.mask, self._has_departed = mask, False
                self._seconds += perf_counter() - started
                return True
            self._owed, self._next_mask = gain, mask or b""
            if mask is None and not processor.finished:
                self._work_out([])
        else:
            self._work_out(sampled, wanted, odds)
        self._seconds += perf_counter() - started
        return False

    def release(self, sampled: list[int], least_jump: int = 1) -> list[int]:
        """The tokens that the answer gains in this step.

        Fewer forced tokens than `least_jump` are not worth a jump. Masks dictate them instead.
        """
        if self.late or self.has_failed:
            return []
        owed, count = self._owed, len(sampled)
        is_short = owed[:count] == sampled and len(owed) - count < least_jump
        is_dictated = is_short and not self._processor.finished
        gain = self._hand_over(self._most(sampled, count if is_dictated else len(owed)))
        self._has_departed = gain != sampled
        return gain

    def take_late(self) -> list[int]:
        """What the late step gained. An end token is kept back, since only a step can end it."""
        assert self.late and self.late.is_done
        self._seconds += self.late.seconds
        self.late, self._has_departed = None, True
        count = self._most(self._sampled, len(self._owed) - self._processor.finished)
        return [] if self.has_failed else self._hand_over(count)

    def _most(self, sampled: list[int], count: int) -> int:
        """Without jumps, the history gains nothing but what was sampled."""
        if self.jumps:
            return count
        return min(count, len(sampled)) if self._owed[: len(sampled)] == sampled else 0

    def hold(self, gain: list[int], may_hold: bool = True) -> tuple[list[int], Notes | None]:
        """What to send the front end now. An answer that nobody watches goes in batches."""
        self._unsent += self._breaks.for_answer(gain)
        self._unsent_steps += 1
        is_early = may_hold and self._unsent_steps < self._batch and not self.report
        if is_early or not self._unsent:
            return [], None
        tokens, notes = self._unsent, self._notes()
        self._unsent, self._unsent_steps = [], 0
        self._batch = 1 if self._spec.is_watched else _UNWATCHED_STEPS
        return tokens, notes

    def _notes(self) -> Notes | None:
        processor = self._processor
        origins = processor.origins[self._noted_origins :] if self._spec.trace else []
        spans = processor.spans[self._noted_spans :]
        conflicts, chances = processor.conflicts[self._noted_conflicts :], self._chances
        self._noted_origins, self._noted_spans = len(processor.origins), len(processor.spans)
        if not (origins or spans or conflicts or chances or self._unsent_steps > 1):
            return None
        self._noted_conflicts, self._chances = self._noted_conflicts + len(conflicts), []
        return Notes(origins, spans, conflicts, chances, self._unsent_steps)

    def _weigh(self, gain: list[int], sampled: int, odds: Odds) -> None:
        place = len(self._processor.origins) + self._processor.finished - len(gain)
        self._chances.append((place, chance_of(gain[0], sampled, odds, self._vocabulary)))

    def _take(self, token: int, wanted: int | None, odds: Odds | None) -> list[int]:
        """What the model's history gains for one sampled token."""
        processor, openers = self._processor, self._breaks.openers
        is_denied = wanted in openers and not allows(as_row(processor.mask()), wanted)
        meant = wanted if is_denied else token if token in openers else None
        gain = processor.advance(token, wanted)
        # Without jumps, a mended `[` is a veto that leaves one token.
        if meant is not None and not gain and not self.jumps:
            left = few_allowed_tokens(as_row(processor.mask()), 1)
            gain = processor.advance(left[0]) if left else []
        if gain and odds:
            self._weigh(gain, token, odds)
        if meant is None or not gain:
            return gain
        return self._breaks.for_model(gain, meant, len(self._owed))

    def _work_out(
        self, sampled: Sequence[int], wanted: Sequence[int] = (), odds: Sequence[Odds] = ()
    ) -> None:
        def work() -> None:
            for token, first_choice, its_odds in zip_longest(sampled, wanted, odds):
                self._owed += (gained := self._take(token, first_choice, its_odds))
                if gained != [token] or self._processor.finished:
                    break
            if not self._processor.finished:
                self._next_mask = self._processor.mask()

        self._sampled = list(sampled) or self._owed[:1]
        task = self._slicer.start(lambda: self._guarded(work), self.account)
        self.late = None if task.is_done else task
        if self.late or self.has_failed:
            # The sampler needs something to pick, and `advance` discards it.
            self.mask = b"\xff" * mask_bytes(self._vocabulary)

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except GreenletExit:
            raise
        except BaseException:  # a panic in native code is no Exception
            logger.exception("A processor failed")
            self.has_failed = True

    def _hand_over(self, count: int) -> list[int]:
        gain, self._owed = self._owed[:count], self._owed[count:]
        self.mask = (
            only(self._owed[:1], self._vocabulary) if self._owed else self._next_mask or self.mask
        )
        if self._processor.finished and not self._owed:
            outcome = self._processor.outcome
            jumped = max(outcome.jumped - self._dictated, 0)
            outcome = replace(outcome, jumped=jumped, steps=self._steps, seconds=self._seconds)
            self.report = dump_outcome(outcome)
        return gain

    def masks(self, drafted: int) -> list[bytes]:
        """For the next token, and for the token after each of the draft.

        vLLM may have shortened the draft, or padded it with tokens that it never accepts.
        """
        step, known = self._drafted
        masks = [self.mask, *(known[:drafted] if step == self._steps else ())]
        return masks + [b"\xff" * len(self.mask)] * (drafted + 1 - len(masks))

    def draft(self, history: Sequence[int], least_chance: float) -> list[int]:
        """Guessed tokens that the processor would take as they are, for the next step to verify.

        Each position gets the very mask that it would have had without a draft. So speculation
        changes the number of steps and nothing about the answer's distribution.
        """
        self._drafter = self._drafter or Drafter(self._vocabulary)
        self._drafter.prepare(history, least_chance)
        return self._draft(self._drafter.guess)

    def validate_tokens(self, proposed: list[int]) -> list[int]:
        """The like for a draft of vLLM's, which is of use only if it goes on from our answer."""

        def next_proposed(_: Processor, mask: Row, draft: Sequence[int]) -> int | None:
            token = proposed[len(draft)] if len(draft) < len(proposed) else None
            return token if token is not None and allows(mask, token) else None

        return [] if self._has_departed or not proposed else self._draft(next_proposed)

    def _draft(self, guess: Guess) -> list[int]:
        draft: list[int] = []
        masks: list[bytes] = []

        def work() -> None:
            with self._processor.lookahead() as twin:
                mask = self.mask
                while (token := guess(twin, as_row(mask), draft)) is not None:
                    # A jump or an end would make the next position's sample useless.
                    if twin.advance(token) != [token] or twin.finished:
                        break
                    masks.append(mask := twin.mask())
                    draft.append(token)

        if not (self._owed or self.late or self.has_failed):
            started = perf_counter()
            self._slicer.attempt(lambda: self._guarded(work), self.account)
            self._seconds += perf_counter() - started
        self._drafted = self._steps, masks
        return draft
