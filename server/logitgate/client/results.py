"""What a caller gets for a prompt."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from logitgate.core.generation import Overruled, Value
from logitgate_grammar import Quote

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Result(Generic[T]):
    """An answer, with all that the server says of it."""

    value: T
    text: str
    finish_reason: str
    """`length` if the budget ended the answer."""
    closed_at: str | int | None
    """Where the budget stepped in: a JSON Pointer, or else a character offset."""
    overruled: list[Overruled]
    confidence: dict[str, float]
    """Each value's probability, by its JSON Pointer."""
    quotes: dict[str, Quote]
    """Where each quote stands. `passage` is the index of its message."""
    reasoning: str | None
    warnings: list[str]

    @property
    def doubts(self) -> list[str]:
        """Why the answer, though valid, may not be what the model meant."""
        found = [
            f"overruled: the model wanted {each.wanted[-80:]!r} for {place_of(each.pointer)}, "
            f"which {each.keyword} forbids"
            for each in self.overruled
        ]
        if self.closed_at is not None or self.finish_reason == "length":
            found.append(f"closed: the token budget ran out at {place_of(self.closed_at)}")
        return found


@dataclass(frozen=True)
class Decision:
    """The likeliest option, and the probability of every one."""

    choice: Any
    confidence: float
    probabilities: dict[Any, float]
    score: float | None = None
    """Among levels, the mean of their positions from 0, weighted by their probabilities."""
    in_scope: float | None = None
    """Among choices, from 0 to 1, and low where none of them fits the input."""


def read_result(reply: dict[str, Any], parse: Callable[[str], T]) -> Result[T]:
    choice = reply["choices"][0]
    message = choice.get("message") or {"content": choice["text"]}
    quotes = (choice.get("quotes") or {}).items()
    return Result(
        value=parse(message["content"]),
        text=message["content"],
        finish_reason=choice["finish_reason"],
        closed_at=choice.get("closed_at"),
        overruled=[Overruled(**each) for each in choice.get("overruled") or ()],
        confidence=choice.get("confidence") or {},
        quotes={at: _quote(span) for at, span in quotes},
        reasoning=message.get("reasoning_content"),
        warnings=reply.get("warnings") or [],
    )


def read_value(fields: dict[str, Any]) -> Value:
    quote, overruled = fields.get("quote"), fields.get("overruled")
    read: dict[str, Any] = {
        "quote": quote and _quote(quote),
        "overruled": overruled and Overruled(**overruled),
    }
    return Value(**fields | read)


def _quote(span: dict[str, int]) -> Quote:
    return Quote(span["message"], span["start"], span["end"])


def read_decision(reply: dict[str, Any]) -> Decision:
    answer = reply["answers"][0]
    if answer["type"] == "predicate":
        chances = {True: answer["probability"], False: 1 - answer["probability"]}
    else:
        key = "label" if answer["type"] == "score" else "value"
        chances = {each[key]: each["probability"] for each in answer["probabilities"]}
    best = max(chances, key=chances.__getitem__)
    return Decision(best, chances[best], chances, answer.get("score"), answer.get("in_scope"))


def place_of(place: str | int | None) -> str:
    return f"character {place}" if isinstance(place, int) else place or "the answer"
