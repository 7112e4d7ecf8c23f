"""Builds one choice's events from the engine's steps."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import Any

from logitgate.core.generation import Call, Delta, Finish, FinishReason, Logprob
from logitgate.core.parts import Part, as_json
from logitgate.engine.base import Step
from logitgate.pipeline.output.detokenizer import Detokenizer, Tracer
from logitgate.pipeline.output.edits import Reviser
from logitgate.pipeline.output.overruled import Overrulings
from logitgate.pipeline.output.quotes import QuoteFinder
from logitgate.pipeline.output.values import Confidence, ValueStream
from logitgate.pipeline.planner import Plan
from logitgate.prompts.output_parser import OutputParser, Sorted, WrittenPart
from logitgate_grammar import LarkGrammar, Outcome, Vocabulary
from logitgate_grammar.decoding.interface import Origin


class Answer:
    def __init__(self, index: int, plan: Plan, vocabulary: Vocabulary) -> None:
        self._index = index
        self._plan = plan
        self._generation = generation = plan.generation
        self._vocabulary = vocabulary
        self._stream = Detokenizer(generation.stop, generation.keep_stop)
        # Thinking is counted in tokens too.
        self._tracer = Tracer() if generation.trace or generation.thinks else None
        self._parser = OutputParser(generation.parts, vocabulary) if generation.parts else None
        self.overrulings = Overrulings(generation.parts)
        self._reviser = Reviser(vocabulary, len(plan.forced_prefix), generation.sampling.logprobs)
        self._confidence = Confidence() if generation.confidence else None
        self.quote_finder = QuoteFinder(generation.index_passages) if plan.has_quotes else None
        self._values = ValueStream(self._confidence, self.overrulings.found, self.quote_finder)
        self._whole = WrittenPart(Part("content", json=as_json(generation.source)))
        self._origins: deque[Origin] = deque()
        self._markers: deque[tuple[int, bytes]] = deque()  # special tokens, after their offsets
        self._added_bytes = self._read_bytes = 0
        self._healed_bytes = len(generation.parts.healed_text.encode()) if generation.parts else 0
        self._is_over_limit = False
        self._has_content = False
        self._tokens = self._reasoning_tokens = self._repeated_tokens = 0
        self.finish: Finish | None = None
        self.outcome: Outcome | None = None
        """How a constrained answer ended."""

    def ended_parts(self) -> list[tuple[str, WrittenPart]]:
        """Each that was written to its end, after what comes before a pointer into it."""
        if self._parser:
            return list(self._parser.ended_parts())
        return [] if self.outcome and self.outcome.truncated else [("", self._whole)]

    def documents(self) -> list[tuple[str, Any, str]]:
        """The pointer, schema and text of each finished piece of JSON."""
        ended = self.ended_parts()
        return [(at, w.part.json.schema, w.value) for at, w in ended if w.part and w.part.json]

    def grammars(self) -> list[tuple[LarkGrammar, str]]:
        """The grammar and text of each finished part that has JSON within it."""
        ended = (written for _, written in self.ended_parts())
        return [(w.part.grammar, "".join(w.pieces)) for w in ended if w.part and w.part.grammar]

    @property
    def tokens(self) -> int:
        return self.finish.tokens if self.finish else self._tokens

    def add(self, step: Step) -> list[Delta]:
        asked = self._generation
        if asked.source is None:
            deltas = self._add_free(step)
        else:
            self.overrulings.add(step.notes)
            deltas = self._add_constrained(self._within_limit(self._reviser.revise(step)))
        if step.end_logprobs and asked.echo is not None:
            # Whoever scores a prompt cuts the answer's one token off the list, whichever it is.
            deltas.append(Delta(self._index, "", step.end_logprobs))
        # Later choices, and one whose prompt was scored, find what their own request has left.
        if step.cached_tokens and self.finish and self._plan.is_first and not self._plan.scoring:
            cached = min(step.cached_tokens, len(asked.prompt))
            self.finish = replace(self.finish, cached_tokens=cached)
        if self.finish and self._stream.stop_string:
            self.finish = replace(self.finish, stop_string=self._stream.stop_string)
        return deltas

    def _within_limit(self, step: Step) -> Step:
        """The budget has room for healed tokens, which free text must not gain by merging."""
        asked = self._generation
        if not (asked.regenerated and asked.max_tokens and asked.kind == "none"):
            return step
        end, new, kept = self._added_bytes, self._tokens - self._repeated_tokens, 0
        for token in step.tokens:
            end += len(self._vocabulary.token_bytes(token))
            new += end > self._healed_bytes
            self._is_over_limit |= new > asked.max_tokens
            kept += not self._is_over_limit
        # The few steps that are left are still read, since they say how the text divides.
        outcome = Outcome(closed_at=0) if step.outcome and self._is_over_limit else step.outcome
        tokens, logprobs = step.tokens[:kept], step.logprobs[:kept]
        return replace(step, tokens=tokens, logprobs=logprobs, outcome=outcome)

    def _add_free(self, step: Step) -> list[Delta]:
        """Token by token, so that the count at a stop string does not depend on batching."""
        for count, token in enumerate(step.tokens, 1):
            self._stream.add(self._note([token]))
            offset = self._stream.stop_offset
            if offset is not None and self._tokens > self._generation.min_tokens:
                self.finish = Finish(self._index, "stop", self._tokens)
                return self._deltas(self._sort(self._stream.finish(offset)), step.logprobs[:count])
        if step.end is not None:
            self.finish = Finish(self._index, step.end, self._tokens)
        text = self._stream.release() if step.end is None else self._stream.finish(None)
        return self._deltas(self._sort(text), step.logprobs)

    def _add_constrained(self, step: Step) -> list[Delta]:
        logprobs = self._past_healing(step.logprobs)
        self._origins += step.notes.origins
        if self._confidence:
            spelled = map(self._vocabulary.token_bytes, step.tokens)
            self._confidence.add(spelled, step.notes.chances, step.notes.origins)
        if self._parser:
            self._parser.expect(step.notes.spans)
        self._stream.add(self._note(step.tokens))
        self.outcome = outcome = step.outcome
        if outcome is None:
            return self._deltas(self._with_values(self._sort(self._stream.release())), logprobs)
        pieces = self._sort(self._stream.finish(outcome.stop_offset))
        if self._parser:
            pieces += self._parser.finish(outcome.truncated, _met_budget(outcome))
        pieces = self._with_values(pieces)
        deltas = self._deltas(
            pieces if outcome.truncated else pieces + self._values.end(), logprobs
        )
        confidence = (self._confidence and self._confidence.of(self.ended_parts())) or None
        overruled = tuple(self.overrulings.found)
        self.finish = replace(self._finish(outcome), overruled=overruled, confidence=confidence)
        return deltas

    def _note(self, tokens: Sequence[int]) -> bytes:
        """Counts the tokens, and gives their text."""
        pieces = list(map(self._vocabulary.token_bytes, tokens))
        self._tokens += len(tokens)
        if self._parser or self._tracer:
            for token, spelled in zip(tokens, pieces, strict=True):
                self._place(token, spelled)
        return b"".join(pieces)

    def _place(self, token: int, spelled: bytes) -> None:
        if self._parser and not spelled:
            self._markers.append((self._added_bytes, self._vocabulary.pieces[token]))
        self._added_bytes += len(spelled)
        self._repeated_tokens += 0 < self._added_bytes <= self._healed_bytes
        if self._tracer:
            self._tracer.add(spelled, self._origins.popleft() if self._origins else "model")

    def _past_healing(self, logprobs: tuple[Logprob, ...]) -> tuple[Logprob, ...]:
        """A token that only spells the end of the prompt again is not the reply's."""
        left = self._healed_bytes - self._added_bytes
        while logprobs and left > 0:
            first, *rest = logprobs
            length = len(self._vocabulary.token_bytes(first.token))
            if length > left:
                return replace(first, healed=left), *rest
            logprobs, left = tuple(rest), left - length
        return logprobs

    def _sort(self, text: str) -> list[Sorted]:
        if self._parser is None:
            self._whole.pieces.append(text)
            return [Sorted("content", text, self._whole)]
        return self._parser.read(self._with_markers(text.encode()))

    def _with_values(self, pieces: list[Sorted]) -> list[Sorted]:
        if not self._generation.streams_values:
            return pieces
        return [each for piece in pieces for each in self._values.read(piece)]

    def _with_markers(self, data: bytes) -> bytes:
        """Special tokens have no text, but they tell where a part begins."""
        start, self._read_bytes = self._read_bytes, self._read_bytes + len(data)
        marked = b""
        while self._markers and self._markers[0][0] <= self._read_bytes:
            offset, marker = self._markers.popleft()
            marked += data[: offset - start] + marker
            data, start = data[offset - start :], offset
        return marked + data

    def _deltas(self, pieces: list[Sorted], logprobs: tuple[Logprob, ...]) -> list[Delta]:
        deltas = []
        for channel, group in groupby(pieces, lambda piece: piece.channel):
            _, texts, _, found = zip(*group, strict=True)
            text, values = "".join(texts), tuple(chain(*found))
            # Nothing follows a call but calls, so it does no harm that an input is unquoted.
            trace = self._tracer.take(len(text)) if self._tracer else ()
            if channel == "content" and (text or values):
                self._has_content = True
                deltas.append(
                    Delta(self._index, text, trace=trace * self._generation.trace, values=values)
                )
            elif channel and (text or isinstance(channel, Call)):
                self._reasoning_tokens += len(trace) if channel == "reasoning" else 0
                if channel != "reasoning" or self._generation.shows_reasoning:
                    deltas.append(Delta(self._index, text, channel=channel, values=values))
        if logprobs:
            deltas[:1] = [replace((deltas or [Delta(self._index, "")])[0], logprobs=logprobs)]
        return deltas

    def _finish(self, outcome: Outcome) -> Finish:
        closed = outcome.closed_at is not None and self._plan.on_length != "accept"
        reason: FinishReason = "length" if closed or outcome.truncated else "stop"
        finish = Finish(self._index, reason, self._tokens, outcome.closed_at)
        return self._with_parts(finish, outcome, self._parser) if self._parser else finish

    def _with_parts(self, finish: Finish, outcome: Outcome, parser: OutputParser) -> Finish:
        assert self._generation.parts is not None
        limited = [self._generation.parts.by_name[name] for name in outcome.limited_parts]
        reason, closed_at = finish.reason, finish.closed_at
        tokens = max(self._tokens - self._generation.regenerated, self._has_content)
        if self._generation.kind == "none" or (parser.part and parser.part.is_free):
            reason, closed_at = "length" if _met_budget(outcome) else "stop", None
            tokens = self._tokens - self._repeated_tokens
        return Finish(
            index=self._index,
            reason="tool_calls" if reason == "stop" and parser.complete_calls else reason,
            tokens=tokens,
            closed_at=parser.content_offset(closed_at) if type(closed_at) is int else closed_at,
            calls=parser.complete_calls,
            reasoning_tokens=min(self._reasoning_tokens, tokens),
            slots=parser.slots,
            limited=tuple(part.label or part.role for part in limited),
        )


def _met_budget(outcome: Outcome) -> bool:
    return outcome.truncated or outcome.closed_at is not None
