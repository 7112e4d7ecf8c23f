"""The JSON Schemas that a Lark grammar holds, after `%json`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...errors import ConstraintError
from ...sources import JsonLayout, JsonSchema
from .syntax import Json, tokenise

_OPTIONS = "x-guidance"
_SPACING = ("item_separator", "key_separator", "whitespace_flexible", "whitespace_pattern")
_LENIENCIES = ("coerce_one_of", "lenient")
"""They let llguidance enforce less than a schema says, for which there is no need here."""
_BY_SEPARATORS: list[tuple[tuple[str, str], JsonLayout]] = [
    ((",", ":"), "compact"),
    ((", ", ": "), "spaced"),
]


def inline_schemas(grammar: str) -> list[Json]:
    """It takes time in proportion to the grammar's length."""
    tokens = tokenise(grammar) if "%json" in grammar else []
    return [Json(token.place, token.value) for token in tokens if token.text == "%json"]


def located(node: Json, message: str) -> str:
    return f"In the %json at line {node.place.line}: {message}"


@contextmanager
def locating(node: Json) -> Iterator[None]:
    """Adds the schema's place in the grammar to an error about it."""
    try:
        yield
    except ConstraintError as error:
        at = node.place.error("")
        raise type(error)(located(node, str(error)), error.pointer, at.line, at.column) from None


def source_of(node: Json) -> JsonSchema:
    if not isinstance(node.schema, dict) or _OPTIONS not in node.schema:
        return JsonSchema(node.schema, "flexible")
    schema = dict(node.schema)
    return JsonSchema(schema, _layout(schema.pop(_OPTIONS), node))


def _layout(options: Any, node: Json) -> JsonLayout:
    """One whose every text llguidance would allow under these options."""
    if not isinstance(options, dict):
        node.place.fail(f"{_OPTIONS} takes an object")
    if unknown := options.keys() - {*_SPACING, *_LENIENCIES}:
        node.place.fail(f"the option {min(unknown)!r:.80} of {_OPTIONS} is not supported")
    separators = options.get("item_separator", ","), options.get("key_separator", ":")
    is_flexible = options.get("whitespace_flexible", True) and not options.get("whitespace_pattern")
    if is_flexible and separators == (",", ":"):
        return "flexible"
    layout = next((layout for listed, layout in _BY_SEPARATORS if listed == separators), None)
    return layout or node.place.fail(
        f'the separators of {_OPTIONS} can only be "," and ":", or ", " and ": "'
    )
