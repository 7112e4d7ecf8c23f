"""The choices of a completion."""

import codecs
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from logitgate.api.replies.choices import Ending, traced
from logitgate.generation import Delta, Event, Finish, Logprob
from logitgate_grammar import Vocabulary


class CompletionLogprobs(BaseModel):
    tokens: list[str]
    token_logprobs: list[float]
    top_logprobs: list[dict[str, float]]
    text_offset: list[int]


class CompletionChoice(Ending):
    text: str
    logprobs: CompletionLogprobs | None = None


class _Offsets:
    """Counts the characters of one choice, whose tokens may end inside one."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._length = 0

    def place(self, spelled: bytes) -> int:
        start = self._length
        self._length += len(self._decoder.decode(spelled))
        return start


class CompletionDialect:
    id_prefix = "cmpl"
    whole_object = chunk_object = "text_completion"

    def __init__(self, vocabulary: Vocabulary, with_logprobs: bool, with_trace: bool) -> None:
        self._with_trace = with_trace
        self._spell = vocabulary.token_bytes
        self._with_logprobs = with_logprobs
        self._offsets: defaultdict[int, _Offsets] = defaultdict(_Offsets)

    def whole(self, deltas: Sequence[Delta], finish: Finish) -> CompletionChoice:
        return CompletionChoice(**Ending.of(finish), **self._written(finish.index, deltas))

    def opening(self, index: int) -> None:
        return None

    def chunk(self, event: Event) -> CompletionChoice:
        if isinstance(event, Finish):
            return CompletionChoice(
                **Ending.of(event), text="", tokens=traced([], self._with_trace)
            )
        return CompletionChoice(index=event.index, **self._written(event.index, [event]))

    def _written(self, index: int, deltas: Sequence[Delta]) -> dict[str, Any]:
        return {
            "text": "".join(delta.text for delta in deltas),
            "logprobs": self._logprobs(index, [e for delta in deltas for e in delta.logprobs]),
            "tokens": traced(deltas, self._with_trace),
        }

    def _logprobs(self, index: int, entries: Sequence[Logprob]) -> CompletionLogprobs | None:
        if not self._with_logprobs:
            return None
        offsets = self._offsets[index]
        return CompletionLogprobs(
            tokens=[self._text(entry.token) for entry in entries],
            token_logprobs=[entry.logprob for entry in entries],
            top_logprobs=[self._top(entry) for entry in entries],
            text_offset=[
                offsets.place(self._spell(entry.token)[entry.healed :]) for entry in entries
            ],
        )

    def _top(self, entry: Logprob) -> dict[str, float]:
        pairs = (*entry.top, (entry.token, entry.logprob))
        return {self._text(token): logprob for token, logprob in pairs}

    def _text(self, token: int) -> str:
        return self._spell(token).decode(errors="backslashreplace")
