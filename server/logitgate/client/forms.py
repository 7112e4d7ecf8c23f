"""What a Python caller can ask an answer to be, and how its text becomes that."""

import json
from collections.abc import Callable, Iterable, Mapping
from enum import EnumType
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import TypeAdapter

from logitgate.client.bodies import constraint_fields
from logitgate_grammar import JsonSchema, Source


class Form(NamedTuple):
    fields: dict[str, Any]
    parse: Callable[[str], Any]


def form_of(output: Any) -> Form:
    if output is None:
        return Form({}, str)
    if isinstance(output, Source):
        return Form(constraint_fields(output), json.loads if type(output) is JsonSchema else str)
    if isinstance(output, dict):
        return Form({"json_schema": output}, json.loads)
    if isinstance(output, str | list | tuple):
        raise TypeError(
            f"{output!r:.80} is no type, schema or source. For a pattern or for options, use "
            "Regex or Choice from logitgate_grammar."
        )
    adapter = TypeAdapter(output)
    return Form({"json_schema": JsonSchema(output).schema}, adapter.validate_json)


def options_of(choices: Any) -> tuple[Iterable[Any] | None, Mapping[Any, Any]]:
    """With the member of an enum or a Literal that each of them stands for."""
    if isinstance(choices, EnumType):
        members: list[Any] = list(choices)
        named = {each.value if isinstance(each.value, str) else each.name: each for each in members}
        return list(named), named
    if get_origin(choices) is Literal:
        named = {str(each): each for each in get_args(choices)}
        return list(named), named
    return choices, {}
