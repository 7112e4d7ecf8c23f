"""/openapi.json, in a form that /docs and /redoc can show."""

from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI

_QUESTION = "Is the sky blue?"
_CHOICE = {"choice": ["yes", "no"]}
_EXAMPLES = {
    "ChatRequest": {"messages": [{"role": "user", "content": _QUESTION}], **_CHOICE},
    "CompletionRequest": {"prompt": f"{_QUESTION} ", **_CHOICE},
    "ResponsesRequest": {"input": _QUESTION, **_CHOICE},
    "MessagesRequest": {"messages": [{"role": "user", "content": _QUESTION}], **_CHOICE},
    "DecisionRequest": {
        "input": "It is a clear day.",
        "questions": [{"type": "predicate", "instructions": _QUESTION}],
    },
    "CheckRequest": _CHOICE,
    "TokenizeRequest": {"prompt": _QUESTION},
    "DetokenizeRequest": {"tokens": [100, 101, 102]},
}
"""Without them, "Try it out" would fill in every field, and so send several constraints at once."""


class DescribedApp(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            _name_the_formats(schemas := super().openapi()["components"]["schemas"])
            for name, example in _EXAMPLES.items():
                schemas[name]["examples"] = [example]
        return super().openapi()


def _name_the_formats(schemas: dict[str, Any]) -> None:
    """Pydantic spells out a structural tag's `Format` in each format that holds another.

    ReDoc sees a circle only by its name, and so would unfold these until it ran out of memory. A
    named type alias would do too, but would halve how deep a request may nest its formats.
    """
    for union in list(_format_unions(schemas)):
        schemas["Format"] = {key: union.pop(key) for key in ("oneOf", "discriminator")}
        union["$ref"] = "#/components/schemas/Format"


def _format_unions(node: Any) -> Iterator[dict[str, Any]]:
    match node:
        case {"discriminator": {"mapping": {"const_string": _}}}:
            yield node
        case dict() | list():
            for inner in node.values() if isinstance(node, dict) else node:
                yield from _format_unions(inner)
