"""One answer's processor, as its worker runs it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest
from time import thread_time

from logitgate.workers.drafts import Drafter, lone_token
from logitgate.workers.messages import (
    RELEASE,
    Drafted,
    Gain,
    Notes,
    ProcessorSpec,
    Sample,
    TopProbs,
    Verify,
)
from logitgate_grammar import Constraint, Vocabulary
from logitgate_grammar.decoding.interface import StepResult
from logitgate_grammar.masks.rows import allows, as_row, only

_ORDINARY_SECONDS, _ORDINARY_SECONDS_PER_STEP = 0.1, 0.002
_LONGEST_RUN = 64
"""Catching up with one holds up the lookups of other answers."""


class Decoder:
    def __init__(
        self,
        name: str,
        spec: ProcessorSpec,
        constraint: Constraint,
        prompt: list[int] | None,
        place_of: Callable[[bytes], int],
    ) -> None:
        """`place_of` gives a mask its number. With a prompt, the answer gets drafts."""
        self._name, self._spec, self._place_of = name, spec, place_of
        self._processor = constraint.processor_with(spec.options)
        self._vocabulary = constraint.vocabulary
        self._drafter = None if prompt is None else Drafter(self._vocabulary, prompt)
        self.history: list[int] = []
        """Without the forced prefix that the prompt has."""
        self._count = 0
        """Of the gains so far, of which the first is of no sample."""
        self._hold: int | None = len(spec.forced_prefix)
        self._known_origins = len(spec.forced_prefix)
        self._notes: list[Notes] = []
        self._gained: list[int] | None = None
        """By the sample at hand, once its tokens have been taken."""
        self._seconds = self._longest = 0.0

    @property
    def is_costly(self) -> bool:
        allowed = _ORDINARY_SECONDS + _ORDINARY_SECONDS_PER_STEP * len(self.history)
        return self._longest > _ORDINARY_SECONDS or self._seconds > allowed

    def start(self) -> Gain:
        step, known = self._processor.step(None), self._spec.forced_prefix
        if tuple(step.tokens[: len(known)]) != known:
            raise ValueError("The prompt does not end with this constraint's forced prefix.")
        self._gained = self._take(step._replace(tokens=step.tokens[len(known) :]))
        return self._gain()

    def look_up(self, sample: Sample) -> Gain | None:
        """None if the step takes work. Then `work_out` has to follow."""
        if (self._drafter and sample.draft_cost) or len(sample.tokens) > 1:
            return None
        if sample.run:
            self._catch_up(sample)
        processor = self._processor
        if (step := processor.known_step(*sample.tokens, *sample.wanted)) is None:
            return None
        self._gained = self._take(step, sample, 0)
        return self._gain() if processor.known_mask() or processor.finished else None

    def work_out(self, sample: Sample) -> Gain:
        started = thread_time()
        self._catch_up(sample)
        if self._gained is None:
            self._gained = self._take_each(sample)
        gain = self._gain()
        self._seconds += (seconds := thread_time() - started)
        self._longest = max(self._longest, seconds)
        return gain

    def _take_each(self, sample: Sample) -> list[int]:
        """For as long as the sample agrees with the answer. A draft may run through a jump."""
        gained: list[int] = []
        for place, (token, wanted) in enumerate(zip_longest(sample.tokens, sample.wanted)):
            if place == len(gained):
                gained += self._take(self._processor.step(token, wanted), sample, place)
            if gained[place : place + 1] != [token] or self._processor.finished:
                break
        return gained

    def _catch_up(self, sample: Sample) -> None:
        for token in sample.run:
            if self._take(self._processor.step(token)) != [token]:
                raise ValueError("The processor does not take a token of its own free run.")
        sample.run = ()

    def _take(self, step: StepResult, sample: Sample | None = None, place: int = 0) -> list[int]:
        if sample and sample.top_probs and step.tokens:
            chance = chance_of(
                step.tokens[0], sample.tokens[place], sample.top_probs[place], self._vocabulary
            )
            at = len(self._spec.forced_prefix) + len(self.history)
            self._notes.append(Notes(chances=[(at, chance)]))
        if step.hold != self._hold or any(step[2:]):
            self._note(step)
        self.history += step.tokens
        return step.tokens

    def _gain(self) -> Gain:
        processor, spec = self._processor, self._spec
        notes = Notes.joined(self._notes) if self._notes else None
        gain = Gain(self._name, self._count, self._gained or [], None, 0, notes, None)
        self._count, self._gained, self._notes = self._count + 1, None, []
        if processor.finished:
            gain.outcome = replace(processor.outcome, seconds=self._seconds)
            return gain
        gain.mask = self._place_of(processor.mask())
        gain.jump_chance = processor.jump_chance() if spec.options.jump else 0
        if not (spec.trace or spec.is_scored) and (run := processor.free_run()):
            gain.run_mask, gain.run_length = (
                self._place_of(run.tokens),
                min(run.length, _LONGEST_RUN),
            )
        return gain

    def _note(self, step: StepResult) -> None:
        is_traced = self._spec.trace or self._spec.is_scored
        origins = step.origins[self._known_origins :] if is_traced else ()
        self._known_origins = max(self._known_origins - len(step.origins), 0)
        holds = [] if step.hold == self._hold else [RELEASE if step.hold is None else step.hold]
        self._hold = step.hold
        notes = Notes(origins, step.spans, step.conflicts, (), step.edits, holds, step.declined)
        if any(notes):
            self._notes.append(notes)

    def draft(self, sample: Sample) -> Drafted | None:
        """Each position gets the very mask that it would have had without a draft.

        So speculation changes the number of steps, and never the answer.
        """
        if not (self._drafter and sample.draft_cost) or self._processor.finished:
            return None
        self._drafter.prepare(self.history, sample.draft_cost.each_token)
        draft, mask = Drafted(self._name, self._count - 1, [], []), self._processor.mask()
        saved = 0.0
        with self._processor.lookahead() as fork:
            while (token := self._drafter.guess(fork, as_row(mask), draft.tokens)) is not None:
                # A jump or an end would make the next position's sample useless.
                if fork.advance(token) != [token] or fork.finished:
                    break
                draft.masks.append(self._place_of(mask := fork.mask()))
                draft.tokens.append(token)
                saved += self._drafter.chance
        return draft if saved > sample.draft_cost.fixed else None

    def verify(self, order: Verify) -> Drafted:
        """The same for a draft of vLLM's, whose positions are paid for, even within a jump."""
        draft, mask = Drafted(self._name, order.count, [], []), self._processor.mask()
        forced: list[int] = []
        with self._processor.lookahead() as fork:
            for token in order.tokens:
                if not allows(as_row(mask), token):
                    break
                gain = forced or fork.advance(token)
                if gain[:1] != [token] or fork.finished:
                    break
                forced, after = gain[1:], fork.mask()
                mask = only(forced[:1], self._vocabulary) if forced else after
                draft.forced.append([*forced, *lone_token(after)] if forced else [])
                draft.masks.append(self._place_of(mask))
                draft.tokens.append(token)
        return draft


def chance_of(taken: int, sampled: int, top_probs: TopProbs, vocabulary: Vocabulary) -> float:
    """Of the choice that a token stands for, in any layout and letter case."""
    spell = vocabulary.token_bytes
    piece, drawn = spell(taken), spell(sampled)
    mark = _mark(drawn if piece.startswith(drawn) or drawn.startswith(piece) else piece)
    alike = [chance for rival, chance in top_probs.items() if _mark(spell(rival)) == mark]
    return min(sum(alike), 1) if alike else min(top_probs.values())


def _mark(piece: bytes) -> bytes:
    """A quote opens or ends a string whatever follows it, and the others end a number."""
    first = piece.lstrip(b" \t")[:1]
    return b"," if first in (b",", b"]", b"}", b"\n") else first if first == b'"' else piece.lower()
