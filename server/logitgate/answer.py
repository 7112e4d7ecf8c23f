"""Builds one choice's events from the engine's steps."""

from logitgate.engine.base import Step
from logitgate.generation import Delta, Finish, FinishReason
from logitgate.planning import Plan
from logitgate.text import AnswerText
from logitgate_grammar import Outcome, Vocabulary


class Answer:
    def __init__(self, index: int, plan: Plan, vocabulary: Vocabulary) -> None:
        self._index = index
        self._plan = plan
        self._vocabulary = vocabulary
        self._stream = AnswerText(plan.generation.stop)
        self._pieces: list[str] = []
        self._tokens = 0
        self.finish: Finish | None = None
        self.outcome: Outcome | None = None
        """How a constrained answer ended."""

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def add(self, step: Step) -> Delta:
        free = self._plan.generation.source is None
        delta = self._add_free(step) if free else self._add_constrained(step)
        self._pieces.append(delta.text)
        return delta

    def _add_free(self, step: Step) -> Delta:
        """Token by token, so that the count at a stop string does not depend on batching."""
        for count, token in enumerate(step.tokens, 1):
            self._tokens += 1
            self._stream.add(self._vocabulary.token_bytes(token))
            offset = self._stream.stop_offset
            if offset is not None and self._tokens > self._plan.generation.min_tokens:
                return Delta(self._index, self._end("stop", offset), step.logprobs[:count])
        text = self._stream.release() if step.end is None else self._end(step.end, None)
        return Delta(self._index, text, step.logprobs)

    def _add_constrained(self, step: Step) -> Delta:
        self._tokens += len(step.tokens)
        self._stream.add(b"".join(map(self._vocabulary.token_bytes, step.tokens)))
        self.outcome = outcome = step.outcome
        if outcome is None:
            return Delta(self._index, self._stream.release(), step.logprobs)
        closed = outcome.closed_at is not None and self._plan.on_length != "accept"
        reason: FinishReason = "length" if closed or outcome.truncated else "stop"
        text = self._end(reason, outcome.stop_offset, outcome.closed_at)
        return Delta(self._index, text, step.logprobs)

    def _end(
        self, reason: FinishReason, cut: int | None, closed_at: str | int | None = None
    ) -> str:
        self.finish = Finish(self._index, reason, self._tokens, closed_at)
        return self._stream.finish(cut)
