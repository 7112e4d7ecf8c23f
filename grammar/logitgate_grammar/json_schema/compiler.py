"""Compiles a JSON Schema to a recogniser and a grammar for masks, and binds it to passages."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import get_args

from ..errors import ConstraintError
from ..masks.lark_writer import LarkWriter
from ..passages import Passages
from ..sources import JsonSchema, KeyOrder
from ..state import Bind, Language, State
from ..terms.chars import CharSet
from ..work import MAX_COMPILE_WORK, TooInvolvedError, WorkLimit
from .masks.writer import MaskWriter
from .reading.document import Document
from .reading.drafts import KEYWORDS, MARKING_KEYWORDS
from .reading.repairs import Repaired, repair
from .recogniser.layout import LAYOUTS
from .recogniser.schema import CompiledSchema
from .recogniser.states import start_of
from .shapes.nodes import LoopError, Shape
from .shapes.values import Kind

Masks = Callable[[CompiledSchema, LarkWriter], MaskWriter]

_MAX_WARNINGS = 10
_KEY_ORDERS = get_args(KeyOrder)


def binder(document: Document, compiled: CompiledSchema) -> Bind:
    """Raises ConstraintError for an `x-quote` that could never apply."""
    root, quotes = document.root, _quote_shapes(document)

    def bind(passages: Passages, warnings: list[str]) -> State:
        schema = compiled.quoting(passages)
        lacking = [
            pointer
            for pointer, shapes in quotes.items()
            if not any(schema.of_shape(schema.bound(shape), 0) for shape in shapes)
        ]
        reason = (
            "No span of the text meets the keywords beside"
            if len(passages.starts)
            else "There is no text for"
        )
        warnings += [f"{reason} {pointer}." for pointer in lacking[:_MAX_WARNINGS]]
        return start_of(root, schema)

    return bind


def _quote_shapes(document: Document) -> dict[str, tuple[Shape, ...]]:
    """By the pointer of the keyword."""
    quotes = {}
    for schema in document.quoting:
        by_kind = document.node(schema).shapes
        if not (shapes := by_kind[Kind.STRING] + by_kind[Kind.NUMBER]):
            problem = "no text or number is allowed here. For a list of quotes, put it in items"
            schema.fail("x-quote", problem)
        if by_kind[Kind.ARRAY] or by_kind[Kind.OBJECT]:
            advice = "x-quote holds only for a string or a number, and a container is allowed too"
            document.hint(schema.contents, "x-quote", advice)
        quotes[document.pointer(schema.contents, "x-quote")] = shapes
    return quotes


def compile_json_schema(
    source: JsonSchema,
    alphabet: CharSet,
    writer: LarkWriter,
    masks_of: Masks = MaskWriter,
) -> Language:
    if source.layout not in LAYOUTS:
        raise ConstraintError(f"Unknown layout {source.layout!r}. Use one of {[*LAYOUTS]}.")
    if source.key_order not in _KEY_ORDERS:
        problem = f"Unknown key order {source.key_order!r}"
        raise ConstraintError(f"{problem}. Use one of {[*_KEY_ORDERS]}.")
    repaired = repair(source.schema)
    if not source.extra_keys:
        # Leaving keys out is a preference, and must never be why a schema is refused.
        with suppress(ConstraintError, RecursionError):
            return _compile(source, repaired, alphabet, writer, masks_of)
    return _compile(replace(source, extra_keys=True), repaired, alphabet, writer, masks_of)


def _compile(
    source: JsonSchema, repaired: Repaired, alphabet: CharSet, writer: LarkWriter, masks_of: Masks
) -> Language:
    extra_keys = source.extra_keys
    document = Document(repaired.schema, alphabet, KEYWORDS if extra_keys else MARKING_KEYWORDS)
    schema = CompiledSchema(LAYOUTS[source.layout], source.key_order, extra_keys)
    masks = masks_of(schema, writer)
    try:
        with WorkLimit(MAX_COMPILE_WORK):
            if schema.shortest(document.root, 0) is None:
                raise document.explain_emptiness(lambda node: schema.shortest(node, 0) is None)
            rule = masks.write(document.root)
            if not extra_keys and _needs_extra_keys(schema, masks):
                raise ConstraintError("A part of the schema cannot be met with declared keys.")
            bind = binder(document, schema) if document.quoting else None
    except (TooInvolvedError, LoopError) as error:
        raise document.locate(error) from None
    warnings = repaired.warnings + document.warnings()
    return Language(start_of(document.root, schema), rule, warnings, bind)


def _needs_extra_keys(schema: CompiledSchema, masks: MaskWriter) -> bool:
    """Whether some place lost all its arrays or all its objects for want of them."""
    lenient = CompiledSchema(schema.layout, schema.key_order, extra_keys=True)
    return any(lenient.of_shape(shape, depth) for shape, depth in masks.lost)
