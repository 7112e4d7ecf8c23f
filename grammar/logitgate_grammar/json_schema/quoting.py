"""Binds a compiled schema to the passages that its quotes are taken from."""

from ..passages import Passages
from ..state import Bind, State
from .reading.document import Document
from .recogniser.schema import CompiledSchema
from .recogniser.states import start_of
from .shapes.nodes import Shape
from .shapes.values import Kind

_MAX_WARNINGS = 10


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
