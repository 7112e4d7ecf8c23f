"""An answer as the engine sees it: a mask to apply, and tokens that its worker has sent."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import takewhile
from operator import eq

import msgspec

from logitgate.errors import EngineError
from logitgate.workers.drafts import lone_token
from logitgate.workers.messages import (
    DraftCost,
    Drafted,
    Gain,
    Notes,
    Open,
    ProcessorSpec,
    Sample,
    TopProbs,
    Verify,
)
from logitgate_grammar import Outcome, Vocabulary
from logitgate_grammar.masks.rows import allows, as_row, mask_bytes, only

_UNSTREAMED_STEPS = 32
_NO_DRAFT = Drafted("", -1, [], [])


class EngineSequence:
    """Its `mask` is always ready. If a reply is late, the sequence sits out until `take_late`."""

    def __init__(self, order: Open, spec: ProcessorSpec, vocabulary: Vocabulary) -> None:
        self.order = order
        """It has all that another worker would need to take the answer over."""
        self.spec = spec
        self.jumps, self.is_scored = spec.options.jump, spec.is_scored
        self._vocabulary = vocabulary
        self.started: Future[EngineSequence] = Future()
        self.mask = self._next_mask = b""
        self.is_awaited = True
        self.is_late = self.was_late = self.was_resubmitted = self.has_failed = False
        self._jump_chance = 0.0
        self._owed: list[int] = []
        """Tokens that the processor has taken, and the history has not."""
        self._run_mask, self._run_left = b"", 0
        self._run: list[int] = []
        """Tokens of a free run, which the worker hears of with the next sample."""
        self._outcome: Outcome | None = None
        self._draft, self._draft_masks = _NO_DRAFT, [b""]
        self._sampled: list[int] = []
        self._unsent: list[int] = []
        self._notes: list[Notes] = []
        self._unsent_steps, self._batch = 0, 1  # the first token is timed
        self._steps = self._forced = 0

    def runs_on(self, sampled: list[int], wanted: list[int]) -> bool:
        """Takes sampled tokens with no word to the worker, if that has said that it may."""
        if not self._is_free(sampled) or (wanted != sampled and not self._is_free(wanted)):
            return False
        self._steps, self._owed = self._steps + 1, sampled.copy()
        self._run_left -= len(sampled)
        self._run += sampled
        return True

    def _is_free(self, tokens: list[int]) -> bool:
        if len(tokens) > self._run_left or self._owed or self.is_late:
            return False
        mask = self._run_mask  # by its bytes, as numpy is slow to index
        return all(mask[token >> 3] >> (token & 7) & 1 for token in tokens)

    def submit(
        self,
        sampled: list[int],
        wanted: Sequence[int],
        top_probs: Sequence[TopProbs],
        draft_cost: DraftCost | None,
    ) -> Sample | None:
        """What its worker must hear of a step, if anything."""
        self._steps += 1
        if self.is_late or self.has_failed:
            return None
        self._sampled, known = sampled.copy(), min(len(self._owed), len(sampled))
        self._forced += known
        if known == len(sampled):
            return None
        new = sampled[known:], wanted[known:], top_probs[known:]
        sample = Sample(self.order.name, *new, draft_cost, self._run)
        self.order.samples.append(sample)
        self.order.history += self._run
        self.is_awaited, self._run, self._run_left = True, [], 0
        return sample

    def receive(self, gain: Gain, masks: list[bytes]) -> None:
        """After a replay, the last gain may come a second time."""
        if not self.is_awaited or gain.count != len(self.order.samples):
            return
        self.is_awaited, self._owed = False, self._owed + gain.tokens
        self.order.history += gain.tokens
        self._jump_chance, self._outcome = gain.jump_chance, gain.outcome
        if gain.mask is not None:
            self._next_mask = masks[gain.mask]
        if gain.run_length:
            self._run_mask, self._run_left = masks[gain.run_mask], gain.run_length
        if gain.notes:
            self._notes.append(gain.notes)
        if not gain.count:
            self._hand_over(0)
            self.started.set_result(self)

    def fail(self) -> None:
        self.has_failed, self.is_awaited, self._run_left = True, False, 0
        if not self.started.done():
            self.started.set_exception(EngineError("the processor could not be built"))

    @property
    def owed(self) -> int:
        return len(self._owed)

    def jump_chance(self) -> float:
        """How likely the next step is to leave the history that the model runner expects."""
        if self._owed:
            return float(len(self._owed) > 1 and bool(self._outcome))
        # A draft of ours needs the last sample too, and one that is under way likely goes on.
        return 1 if self.order.prompt and self.draft() else self._jump_chance

    def accept(self, sampled: list[int]) -> bool:
        """True if the history plainly gains what was sampled. If not, ask `release`."""
        if self._owed != sampled or self.is_late or self.has_failed:
            return False
        self._owed, self.mask = [], self._next_mask or self.mask
        self.was_late = False
        return True

    def release(self, sampled: list[int], least_jump: float = 1) -> list[int]:
        """The tokens that the history gains in this step.

        Fewer forced tokens than `least_jump` are not worth a jump. Masks force them instead.
        """
        self.is_late = self.was_late = self.is_late or self.is_awaited
        if self.is_late:  # if it is preempted meanwhile, the sampler needs something to pick
            self.mask = b"\xff" * mask_bytes(self._vocabulary)
            return []
        owed, count = self._owed, len(sampled)
        is_forced = owed[:count] == sampled and len(owed) - count < least_jump and not self._outcome
        return self._hand_over(self._most(sampled, count if is_forced else len(owed)))

    def take_late(self) -> list[int]:
        """What the late step gained. An end token is kept back, since only a step can end it."""
        self.is_late = False
        count = self._most(self._sampled, len(self._owed) - bool(self._outcome))
        return [] if self.has_failed else self._hand_over(count)

    def _most(self, sampled: list[int], count: int) -> int:
        """Without jumps, the history gains nothing but what was sampled."""
        return count if self.jumps else min(count, shared_length(self._owed, sampled))

    def _hand_over(self, count: int) -> list[int]:
        gain, self._owed = self._owed[:count], self._owed[count:]
        self.mask = (
            only(self._owed[:1], self._vocabulary) if self._owed else self._next_mask or self.mask
        )
        return gain

    def report(self, gain: list[int], may_hold: bool = True) -> tuple[list[int], str | None]:
        """The tokens to send the front end now, with `Notes`. Only a stream needs each step."""
        self._unsent += gain
        self._unsent_steps += 1
        notes = self._notes
        if may_hold and self._unsent_steps < self._batch and not (notes and notes[-1].declined):
            return [], None
        if self._outcome and not self._owed:
            jumped = max(self._outcome.jumped - self._forced, 0)
            outcome = replace(self._outcome, jumped=jumped, steps=self._steps)
            notes.append(Notes(steps=self._unsent_steps, outcome=outcome))
        elif self._unsent_steps > 1:
            notes.append(Notes(steps=self._unsent_steps))
        tokens, self._unsent, self._notes, self._unsent_steps = self._unsent, [], [], 0
        self._batch = 1 if self.spec.options.is_streamed else _UNSTREAMED_STEPS
        return tokens, msgspec.json.encode(notes).decode() if notes else None

    def verify(self, proposed: list[int]) -> Verify | None:
        """What its worker must hear of a draft of vLLM's, for `masks` to reach to its end."""
        rest = _unpadded(proposed[len(self._owed) :])
        is_astray = self.is_awaited or self.is_late or self.has_failed or self._outcome
        if is_astray or not rest or proposed[: len(self._owed)] != self._owed:
            return None
        if self._is_free(rest) or not allows(as_row(self._next_mask), rest[0]):
            return None
        return Verify(self.order.name, len(self.order.samples), self._run + rest)

    def receive_draft(self, draft: Drafted, masks: list[bytes]) -> None:
        if draft.count == len(self.order.samples):
            self._draft, self._draft_masks = draft, [masks[place] for place in draft.masks]

    def draft(self) -> list[int]:
        """Tokens that the processor would take as they are, for the next step to verify."""
        return [] if self._owed else self._drafted().tokens[len(self._run) :]

    def _drafted(self) -> Drafted:
        is_current = self._draft.count == len(self.order.samples) and not self.is_late
        goes_on = is_current and self._draft.tokens[: len(self._run)] == self._run
        return self._draft if goes_on else _NO_DRAFT

    def masks(self, proposed: list[int]) -> list[bytes]:
        """For the next token, and for the one after each token of a draft, as far as is known."""
        if self.is_late or self.has_failed:
            return [self.mask]
        if self._is_free(unpadded := _unpadded(proposed)):
            return [self.mask] * (len(unpadded) + 1)
        tokens, taken = self._drafted().tokens, len(self._run)
        agreed = shared_length(proposed, self._owed + tokens[taken:])
        forced = [only([token], self._vocabulary) for token in self._owed[1 : agreed + 1]]
        after = [self._next_mask] if self._owed and not self._outcome else []
        return [self.mask, *forced, *after, *self._draft_masks[taken : len(tokens)]][: agreed + 1]

    def sequels(self, masks: int) -> list[list[int]]:
        """For each of so many masks, the tokens that are sure to follow what it lets through."""
        owed = self._owed and self._owed + ([] if self._outcome else lone_token(self._next_mask))
        drafted = self._drafted().forced[len(self._run) :]
        runs = [*(owed[place:] for place in range(len(self._owed))), [], *drafted, *[[]] * masks]
        return [run[1:] for run in runs[:masks]]


def _unpadded(draft: list[int]) -> list[int]:
    return list(takewhile((0).__le__, draft))


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))
