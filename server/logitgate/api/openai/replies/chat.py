"""The choices of a chat reply."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from logitgate.api.openai.replies.choices import Dialect, Ending
from logitgate.api.transport import ReplyModel, optional
from logitgate.core.generation import Call, Channel, Delta, Event, Finish, Logprob, TracedToken


class TopLogprob(ReplyModel):
    token: str
    """The token's text, with escapes for bytes that are not a whole character."""
    bytes: list[int]
    """The token's UTF-8 bytes, for joining characters that span several tokens."""
    logprob: float
    """Its log probability among the allowed tokens, before bias, penalties and temperature."""


class TokenLogprob(TopLogprob):
    top_logprobs: list[TopLogprob]
    """The likeliest allowed tokens at this place, best first."""


class ChatLogprobs(ReplyModel):
    content: list[TokenLogprob]
    """An entry for each token written, those of thinking and tool calls included."""
    refusal: None = None
    """Always null, since the server does not tell refusals from other content."""


class AssistantMessage(ReplyModel):
    role: Literal["assistant"] = "assistant"
    """Always `assistant`, so that the message can be sent back in `messages`."""
    content: str | None
    """The answer's text, or null if the model only called tools."""
    refusal: None = None
    """Always null: if the model refuses, it does so in `content`."""
    reasoning_content: str | None = optional()
    """What the model thought before it answered, if it did and the request shows it."""
    reasoning: str | None = optional()
    """The same as `reasoning_content`, for the clients that look here."""
    tool_calls: list[dict[str, Any]] | None = optional()
    """The complete calls, if any. Each has an `id`, a `type`, and a `function` or `custom`."""
    function_call: dict[str, str] | None = optional()
    """The call's `name` and `arguments`, if the request used the older `functions`."""


class ChatChoice(Ending):
    message: AssistantMessage
    """What the model wrote. A stream's chunks have a `delta` in its place."""
    logprobs: ChatLogprobs | None = None
    """How likely each token was, or null unless the request has `logprobs`."""


class ChatChunkChoice(ReplyModel):
    """It has no `closed_at`: the SDK's stream helper would keep the first one that it sees."""

    index: int
    delta: dict[str, Any]
    logprobs: ChatLogprobs | None = None
    finish_reason: None = None
    tokens: list[TracedToken] | None = optional()


class LastChatChunkChoice(Ending):
    delta: dict[str, str]
    logprobs: None = None


@dataclass
class ChatDialect(Dialect):
    id_prefix = "chatcmpl"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    is_older: bool
    """A request with the older `functions` gets its one call as a `function_call`."""
    _begun: set[Call] = field(default_factory=set)

    def whole(self, deltas: Sequence[Delta], finish: Finish) -> ChatChoice:
        pieces: defaultdict[Channel, list[str]] = defaultdict(list)
        for delta in deltas:
            pieces[delta.channel].append(delta.text)
        content, reasoning = "".join(pieces["content"]), "".join(pieces["reasoning"]) or None
        complete = [call for call in pieces if isinstance(call, Call)][: finish.calls]
        calls = [_call(call, "".join(pieces[call]), True) for call in complete]
        message = AssistantMessage(
            content=content if content or not calls else None,
            reasoning_content=reasoning,
            reasoning=reasoning,
            **self._calls(calls),
        )
        return ChatChoice(**self._ending(finish), message=message, **self._details(deltas))

    def first_chunk(self, index: int) -> ChatChunkChoice:
        delta = {"role": "assistant", "content": ""}
        return ChatChunkChoice(index=index, delta=delta, tokens=self.traced())

    def chunk(self, event: Event) -> BaseModel:
        if isinstance(event, Finish):
            return LastChatChunkChoice(**self._ending(event), delta={}, tokens=self.traced())
        delta = self._delta(event.channel, event.text)
        return ChatChunkChoice(index=event.index, delta=delta, **self._details([event]))

    def _delta(self, channel: Channel, text: str) -> dict[str, Any]:
        if channel == "reasoning":
            return {"reasoning_content": text, "reasoning": text}
        if channel == "content":
            return {"content": text}
        is_new = channel not in self._begun
        self._begun.add(channel)
        return self._calls([{"index": channel.number, **_call(channel, text, is_new)}])

    def _calls(self, calls: list[dict[str, Any]]) -> dict[str, Any]:
        if calls and self.is_older:
            return {"function_call": calls[0]["function"]}
        return {"tool_calls": calls or None}

    def _ending(self, finish: Finish) -> dict[str, Any]:
        is_renamed = self.is_older and finish.reason == "tool_calls"
        return Ending.of(finish) | ({"finish_reason": "function_call"} if is_renamed else {})

    def _details(self, deltas: Sequence[Delta]) -> dict[str, Any]:
        entries = [self._entry(entry) for delta in deltas for entry in delta.logprobs]
        logprobs = ChatLogprobs(content=entries) if self.with_logprobs else None
        return {"logprobs": logprobs, "tokens": self.traced(deltas)}

    def _entry(self, entry: Logprob) -> TokenLogprob:
        top = [TopLogprob(**self._token(*pair)) for pair in entry.top]
        return TokenLogprob(**self._token(entry.token, entry.logprob), top_logprobs=top)

    def _token(self, token: int, logprob: float) -> dict[str, Any]:
        spelled = self.vocabulary.token_bytes(token)
        text = spelled.decode(errors="backslashreplace")
        return {"token": text, "bytes": list(spelled), "logprob": logprob}


def _call(call: Call, text: str, is_new: bool) -> dict[str, Any]:
    """Clients join repeated strings, so only a call's first delta has its id and name."""
    kind, key = ("custom", "input") if call.is_custom else ("function", "arguments")
    if not is_new:
        return {kind: {key: text}}
    return {"id": call.id, "type": kind, kind: {"name": call.name, key: text}}
