"""A conversation's turns and tools, in the form that the model's chat template can show."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import count, groupby, takewhile
from typing import Any

from logitgate.prompts.families.formats import CallFormat, Vouch
from logitgate.prompts.families.registry import GENERIC_CALLS
from logitgate.prompts.prompter import Message
from logitgate.prompts.style import ChatStyle, TemplateCaps
from logitgate.prompts.turns import PastCall, Turn

_OFTEN_LEFT_OUT = re.compile(r'"\$ref":|"(?:description|type|required|nullable)":\{')
"""A reference, or a parameter that is named like a keyword."""
_ACKNOWLEDGEMENT = Turn("assistant", "OK.")
_HELLO = Turn("user", "Hello.")


def as_listed(tools: Sequence[dict[str, Any]], caps: TemplateCaps) -> list[dict[str, Any]] | None:
    shown = tools if caps.shows_schemas_whole else map(_eased, tools)
    listed = [{"type": "function", "function": tool} for tool in shown]
    return listed if listed or caps.needs_tool_list else None


def _eased(tool: dict[str, Any]) -> dict[str, Any]:
    """For a template that retells a schema in a notation of its own."""
    schema = tool.get("parameters")
    if not (isinstance(schema, dict) and isinstance(schema.get("properties", {}), dict)):
        return tool
    members = {
        name: _with_text_default(each) for name, each in schema.get("properties", {}).items()
    }
    tool = tool | {"parameters": schema | {"properties": members}}
    text = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    if not _OFTEN_LEFT_OUT.search(text):
        return tool
    told = f"{tool.get('description') or ''} Its arguments in full, as a JSON Schema: {text}"
    return tool | {"description": told.strip()}


def _with_text_default(schema: Any) -> Any:
    """gpt-oss's template fails on any other default of a parameter that has options."""
    has_options = isinstance(schema, dict) and ("enum" in schema or "oneOf" in schema)
    if not has_options or isinstance(schema.get("default", ""), str):
        return schema
    return schema | {"default": json.dumps(schema["default"], ensure_ascii=False)}


def as_message(turn: Turn, caps: TemplateCaps) -> Message:
    optional = {
        "name": turn.name,
        "tool_calls": [_call(call, caps) for call in turn.calls],
        "tool_call_id": turn.call_id,
        **_thought(turn, caps),
    }
    is_null = turn.calls and not turn.content and caps.wants_null_beside_calls
    message = {"role": turn.role, "content": None if is_null else _content(turn, caps)}
    return message | {key: value for key, value in optional.items() if value}


def _thought(turn: Turn, caps: TemplateCaps) -> dict[str, str | None]:
    if caps.takes_thought != "thinking":
        return {"reasoning_content": turn.reasoning}
    # gpt-oss's has one place before a call, for a thought or for text, and refuses both.
    return {} if turn.calls and turn.content else {"thinking": turn.reasoning}


def _content(turn: Turn, caps: TemplateCaps) -> str | list[dict[str, str]]:
    thought = turn.reasoning if caps.takes_thought == "part" else None
    if not (caps.lists_content or turn.images or thought):
        return turn.content
    parts, start = [{"type": "thinking", "thinking": thought}] if thought else [], 0
    for image in turn.images:
        parts += [*_text(turn.content[start : image.offset]), {"type": "image"}]
        start = image.offset
    return [*parts, *_text(turn.content[start:])] or [{"type": "text", "text": ""}]


def _text(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}] if text else []


def _call(call: PastCall, caps: TemplateCaps) -> dict[str, Any]:
    arguments = call.parsed
    if not (isinstance(arguments, dict) or caps.takes_broken_arguments):
        arguments = {"arguments": arguments}
    if caps.takes_calls == "text" and isinstance(arguments, dict):
        arguments = json.dumps(arguments, ensure_ascii=False)
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def instructed(turns: Sequence[Turn], instruction: str, caps: TemplateCaps) -> list[Turn]:
    """The instruction goes at the top, where the prefix cache keeps it."""
    first, *rest = turns
    ours = Turn("system", instruction)
    if first.role == "system":
        return [replace(first.followed_by(ours), name=first.name), *rest]
    if caps.teaches_by_default and first.role == "user":
        return [ours.followed_by(first), *rest]
    return [ours, *turns]


def arranged(turns: Sequence[Turn], style: ChatStyle, vouch: Vouch = str) -> list[Turn]:
    """What the template has no place for goes into the text of another turn."""
    caps, format_ = style.caps, style.calls
    fitted = _with_ids(_in_call_order(turns), format_, caps)
    if caps.takes_calls is None:
        fitted = (_calls_as_text(turn, format_, vouch) for turn in fitted)
    elif not format_.separators:
        fitted = _one_call_at_a_time(list(fitted))
    has_role = caps.takes_results and (caps.takes_calls or format_.result is None)
    fitted = _results(fitted, None if has_role else format_.result or GENERIC_CALLS.result, vouch)
    shown: list[Turn] = []
    for turn in _system(fitted, caps):
        _add(shown, turn, caps)
    return shown


def _in_call_order(turns: Iterable[Turn]) -> Iterator[Turn]:
    """Most templates show no ids, so only its place says which call a result answers."""
    places: dict[str | None, int] = {}
    for are_results, grouped in groupby(turns, lambda turn: turn.role == "tool"):
        if are_results:
            yield from sorted(grouped, key=lambda turn: places.get(turn.call_id, len(places)))
        else:
            others = list(grouped)
            calls = (call for turn in others for call in turn.calls)
            places = {call.id: place for place, call in enumerate(calls)}
            yield from others


def _with_ids(turns: Iterable[Turn], format_: CallFormat, caps: TemplateCaps) -> Iterator[Turn]:
    numbers, ids = count(), dict[str, str]()
    for turn in turns:
        if turn.calls:
            numbers = numbers if caps.shows_call_ids else count()  # as such a template counts
            calls = [replace(c, id=format_.id_of(c.name, next(numbers))) for c in turn.calls]
            ids |= {old.id: new.id for old, new in zip(turn.calls, calls, strict=True)}
            turn = replace(turn, calls=tuple(calls))
        elif turn.call_id is not None:
            turn = replace(turn, call_id=ids.get(turn.call_id) or format_.id_of(turn.name or "", 0))
        yield turn


def _calls_as_text(turn: Turn, format_: CallFormat, vouch: Vouch) -> Turn:
    if not turn.calls:
        return turn
    calls = format_.write([(call.name, call.parsed) for call in turn.calls], vouch)
    return replace(turn, content="\n".join(filter(None, [turn.content, calls])), calls=())


def _one_call_at_a_time(turns: list[Turn]) -> Iterator[Turn]:
    """Each is followed by its own result, since such a template goes by the last call."""
    moved: set[int] = set()
    for place, turn in enumerate(turns):
        if len(turn.calls) < 2:
            yield from [] if place in moved else [turn]
            continue
        later = list(takewhile(lambda at: turns[at].role == "tool", range(place + 1, len(turns))))
        results = {turns[at].call_id: at for at in later}
        for number, call in enumerate(turn.calls):
            yield replace(turn if number == 0 else Turn("assistant"), calls=(call,))
            if call.id in results:
                moved.add(results[call.id])
                yield turns[results[call.id]]


def _results(turns: Iterable[Turn], wording: str | None, vouch: Vouch) -> Iterator[Turn]:
    """With a wording, they become the user's text. Their images always become the user's."""
    around = [vouch(piece) for piece in (wording or "").split("{}")]
    for are_results, grouped in groupby(turns, lambda turn: turn.role == "tool"):
        if not are_results:
            yield from grouped
            continue
        results = list(grouped)
        text = "\n".join(turn.content.join(around) for turn in results) if wording else ""
        images = tuple(each._replace(offset=len(text)) for turn in results for each in turn.images)
        yield from [] if wording else (replace(turn, images=()) for turn in results)
        yield from [Turn("user", text, images=images)] if wording or images else []


def _system(turns: Iterable[Turn], caps: TemplateCaps) -> Iterator[Turn]:
    """A system message that has no place joins the user's next turn, or else becomes one."""
    held: Turn | None = None
    for place, (is_system, grouped) in enumerate(groupby(turns, lambda t: t.role == "system")):
        if not is_system:
            first, *rest = grouped
            if held and first.role == "user":
                first, held = held.followed_by(first), None
            yield from filter(None, [held, first, *rest])
            held = None
        elif caps.takes_later_system:
            yield from grouped
        elif caps.takes_system and place == 0:
            yield reduce(Turn.followed_by, grouped)
        else:
            held = replace(reduce(Turn.followed_by, grouped), role="user")
    yield from filter(None, [held])


def _add(before: list[Turn], turn: Turn, caps: TemplateCaps) -> None:
    last = before[-1] if before else Turn("system")
    is_repeated = turn.role == last.role and turn.role in ("user", "assistant") and not last.calls
    if is_repeated and not caps.takes_repeated_roles:
        turn = before.pop().followed_by(turn)
    elif (last.role, turn.role) == ("tool", "user") and not caps.takes_user_after_result:
        before.append(_ACKNOWLEDGEMENT)
    elif not caps.takes_greeting and turn.role == "assistant":
        before += [_HELLO] if all(each.role == "system" for each in before) else []
    before += with_text_placed(turn, caps)


def with_text_placed(turn: Turn, caps: TemplateCaps) -> list[Turn]:
    if not (turn.calls and turn.content) or caps.text_before_calls == "beside":
        return [turn]
    if caps.text_before_calls == "own_turn":
        return [replace(turn, calls=()), Turn("assistant", calls=turn.calls)]
    if caps.text_before_calls == "as_thought":
        turn = replace(turn, reasoning="\n".join(filter(None, [turn.reasoning, turn.content])))
    return [replace(turn, content="")]
