"""The choices of a completion."""

import codecs
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from logitgate.api.openai.replies.choices import Dialect, Ending
from logitgate.api.transport import ReplyModel
from logitgate.core.generation import Delta, Echo, Event, Finish, Logprob


class CompletionLogprobs(ReplyModel):
    tokens: list[str]
    """The text of each token, beginning with the prompt's under `echo`."""
    token_logprobs: list[float | None]
    """Each token's log probability among those allowed. An echoed prompt's first is null."""
    top_logprobs: list[dict[str, float] | None]
    """For each token, the log probabilities of itself and the likeliest allowed tokens."""
    text_offset: list[int]
    """Where each token begins in the choice's text, in characters."""


class CompletionChoice(Ending):
    text: str
    """The continuation, after the prompt if the request has `echo`."""
    logprobs: CompletionLogprobs | None = None
    """How likely each token was, or null unless the request has `logprobs`."""


class _Offsets:
    """Counts the characters of one choice, whose tokens may end inside one."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._length = 0

    def place(self, spelled: bytes) -> int:
        start = self._length
        self._length += len(self._decoder.decode(spelled))
        return start

    def place_prompt(self, text: str, pieces: Sequence[bytes]) -> list[int]:
        """A tokenizer may add a token or a blank that the text lacks, or normalise the text."""
        data, read, starts = text.encode(), 0, []
        for piece in pieces:
            found = next((p for p in (piece, piece.lstrip()) if data.startswith(p, read)), b"")
            starts.append(self.place(found))
            read += len(found)
        self.place(data[read:])
        return starts


@dataclass
class CompletionDialect(Dialect):
    id_prefix = "cmpl"
    whole_object = chunk_object = "text_completion"

    name_tokens: Callable[[list[int]], str] | None
    """Spells special tokens, which an echoed prompt has in its text."""
    _offsets: defaultdict[int, _Offsets] = field(default_factory=lambda: defaultdict(_Offsets))

    def whole(self, deltas: Sequence[Delta], finish: Finish) -> CompletionChoice:
        return CompletionChoice(**Ending.of(finish), **self._written(finish.index, deltas))

    def chunk(self, event: Event) -> CompletionChoice:
        if isinstance(event, Finish):
            return CompletionChoice(**Ending.of(event), text="", tokens=self.traced())
        return CompletionChoice(index=event.index, **self._written(event.index, [event]))

    def _written(self, index: int, deltas: Sequence[Delta]) -> dict[str, Any]:
        return {
            "text": "".join(delta.text for delta in deltas),
            "logprobs": self._logprobs(index, deltas) if self.with_logprobs else None,
            "tokens": self.traced(deltas),
        }

    def _logprobs(self, index: int, deltas: Sequence[Delta]) -> CompletionLogprobs:
        tokens: list[int] = []
        entries: list[Logprob | None] = []
        starts, offsets = [], self._offsets[index]
        for delta in deltas:
            listed = [entry.token for entry in delta.logprobs]
            if isinstance(delta, Echo):
                listed.insert(0, delta.first_token)
                entries.append(None)
                starts += offsets.place_prompt(delta.text, list(map(self._piece, listed)))
            else:
                spell = self.vocabulary.token_bytes
                starts += [offsets.place(spell(e.token)[e.healed :]) for e in delta.logprobs]
            tokens += listed
            entries += delta.logprobs
        return CompletionLogprobs(
            tokens=list(map(self._text, tokens)),
            token_logprobs=[entry.logprob if entry else None for entry in entries],
            top_logprobs=[self._top(entry) if entry else None for entry in entries],
            text_offset=starts,
        )

    def _top(self, entry: Logprob) -> dict[str, float]:
        pairs = (*entry.top, (entry.token, entry.logprob))
        return {self._text(token): logprob for token, logprob in pairs}

    def _text(self, token: int) -> str:
        return self._piece(token).decode(errors="backslashreplace")

    def _piece(self, token: int) -> bytes:
        spelled = self.vocabulary.token_bytes(token)
        return self.name_tokens([token]).encode() if self.name_tokens and not spelled else spelled
