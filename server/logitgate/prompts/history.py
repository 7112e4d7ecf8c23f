"""A conversation's messages, in the form that the model's chat template can show."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal

from logitgate.models.call_formats import CallFormat
from logitgate.prompts.prompter import Message


@dataclass(frozen=True)
class PastCall:
    id: str
    name: str
    arguments: str

    @staticmethod
    def custom(id_: str, name: str, text: str) -> "PastCall":
        return PastCall(id_, name, json.dumps({"input": text}, ensure_ascii=False))


@dataclass(frozen=True)
class Turn:
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    name: str | None = None
    reasoning: str | None = None
    calls: tuple[PastCall, ...] = ()
    call_id: str | None = None
    """Of the call that a tool's turn answers."""


def template_messages(turns: Sequence[Turn], format_: CallFormat, template: str) -> list[Message]:
    """Calls and results that the template would drop are written out as text."""
    if format_.template_knows_it and "tool_calls" in template:
        return [_native(each) for turn in turns for each in _split(turn, format_)]
    messages: list[Message] = []
    for are_results, group in groupby(turns, lambda turn: turn.role == "tool"):
        if are_results:
            results = (format_.result.format(turn.content) for turn in group)
            messages.append({"role": "user", "content": "\n".join(results)})
        else:
            messages += [_as_text(turn, format_) for turn in group]
    return messages


def _split(turn: Turn, format_: CallFormat) -> list[Turn]:
    """The template of a model that makes one call at a time refuses a turn with several."""
    if format_.separator is None and len(turn.calls) > 1:
        first, *others = turn.calls
        return [replace(turn, calls=(first,)), *(Turn("assistant", calls=(c,)) for c in others)]
    return [turn]


def _plain(turn: Turn) -> dict[str, Any]:
    optional = {"name": turn.name, "reasoning_content": turn.reasoning}
    return {"role": turn.role, "content": turn.content} | {k: v for k, v in optional.items() if v}


def _as_text(turn: Turn, format_: CallFormat) -> Message:
    calls = format_.write([(c.name, c.arguments) for c in turn.calls]) if turn.calls else ""
    return _plain(turn) | {"content": "\n".join(filter(None, [turn.content, calls]))}


def _native(turn: Turn) -> Message:
    message = _plain(turn)
    if turn.calls:
        message["tool_calls"] = list(map(_native_call, turn.calls))
    if turn.call_id is not None:
        message["tool_call_id"] = _short_id(turn.call_id)
    return message


def _native_call(call: PastCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": _parsed(call.arguments)}
    return {"id": _short_id(call.id), "type": "function", "function": function}


def _parsed(arguments: str) -> Any:
    """Templates expect an object. Another model's broken arguments are shown as they are."""
    try:
        parsed = json.loads(arguments or "{}")
        json.dumps(parsed, ensure_ascii=False).encode()  # an escape can hide a lone surrogate
    except (ValueError, RecursionError):
        return arguments
    return parsed


def _short_id(id_: str) -> str:
    """Mistral's templates insist on nine letters and digits."""
    return hashlib.sha256(id_.encode()).hexdigest()[:9]
