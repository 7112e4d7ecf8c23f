"""The choices of a chat reply."""

from typing import Any, Literal

from pydantic import BaseModel

from logitgate.api.replies import Ending
from logitgate.generation import Delta, Event, Finish, Logprob
from logitgate_grammar import Vocabulary


class TopLogprob(BaseModel):
    token: str
    bytes: list[int]
    logprob: float


class TokenLogprob(TopLogprob):
    top_logprobs: list[TopLogprob]


class ChatLogprobs(BaseModel):
    content: list[TokenLogprob]
    refusal: None = None


class AssistantMessage(BaseModel):
    role: Literal["assistant"] = "assistant"
    content: str
    refusal: None = None


class ChatChoice(Ending):
    message: AssistantMessage
    logprobs: ChatLogprobs | None = None


class ChatChunkChoice(BaseModel):
    """It has no `closed_at`: the SDK's stream helper would keep the first one that it sees."""

    index: int
    delta: dict[str, str]
    logprobs: ChatLogprobs | None = None
    finish_reason: None = None


class LastChatChunkChoice(Ending):
    delta: dict[str, str]
    logprobs: None = None


class ChatDialect:
    id_prefix = "chatcmpl"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def __init__(self, vocabulary: Vocabulary, with_logprobs: bool) -> None:
        self._vocabulary = vocabulary
        self._with_logprobs = with_logprobs

    def whole(self, delta: Delta, finish: Finish) -> ChatChoice:
        message = AssistantMessage(content=delta.text)
        return ChatChoice(**Ending.of(finish), message=message, logprobs=self._logprobs(delta))

    def opening(self, index: int) -> ChatChunkChoice:
        return ChatChunkChoice(index=index, delta={"role": "assistant", "content": ""})

    def chunk(self, event: Event) -> BaseModel:
        if isinstance(event, Finish):
            return LastChatChunkChoice(**Ending.of(event), delta={})
        delta = {"content": event.text}
        return ChatChunkChoice(index=event.index, delta=delta, logprobs=self._logprobs(event))

    def _logprobs(self, delta: Delta) -> ChatLogprobs | None:
        if not self._with_logprobs:
            return None
        return ChatLogprobs(content=[self._entry(entry) for entry in delta.logprobs])

    def _entry(self, entry: Logprob) -> TokenLogprob:
        top = [TopLogprob(**self._token(*pair)) for pair in entry.top]
        return TokenLogprob(**self._token(entry.token, entry.logprob), top_logprobs=top)

    def _token(self, token: int, logprob: float) -> dict[str, Any]:
        spelled = self._vocabulary.token_bytes(token)
        text = spelled.decode(errors="backslashreplace")
        return {"token": text, "bytes": list(spelled), "logprob": logprob}
