"""Compiles a JSON Schema to a recogniser and a grammar for masks."""

from collections.abc import Callable
from contextlib import suppress
from typing import get_args

from ..errors import ConstraintError
from ..masks.lark_writer import LarkWriter
from ..sources import JsonSchema, KeyOrder
from ..state import Language
from ..terms.chars import CharSet
from ..work import MAX_COMPILE_WORK, TooInvolvedError, WorkLimit
from .masks.writer import MaskWriter
from .quoting import binder
from .reading.declarations import MARKING_KEYWORDS
from .reading.document import Document
from .reading.drafts import KEYWORDS
from .reading.repairs import Repaired, repair
from .recogniser.layout import LAYOUTS
from .recogniser.schema import CompiledSchema
from .recogniser.states import start_of
from .shapes.nodes import LoopError

_KEY_ORDERS = get_args(KeyOrder)


def compile_json_schema(
    source: JsonSchema,
    alphabet: CharSet,
    writer: LarkWriter,
    mask_writer: Callable[[CompiledSchema, LarkWriter], MaskWriter] = MaskWriter,
) -> Language:
    if source.layout not in LAYOUTS:
        raise ConstraintError(f"Unknown layout {source.layout!r}. Use one of {[*LAYOUTS]}.")
    if source.key_order not in _KEY_ORDERS:
        problem = f"Unknown key order {source.key_order!r}"
        raise ConstraintError(f"{problem}. Use one of {[*_KEY_ORDERS]}.")
    repaired = repair(source.schema)

    def masks_of(schema: CompiledSchema) -> MaskWriter:
        return mask_writer(schema, writer)

    if not source.extra_keys:
        # Leaving keys out is a preference, and must never be why a schema is refused.
        with suppress(ConstraintError, RecursionError):
            return _compile(source, repaired, alphabet, masks_of, extra_keys=False)
    return _compile(source, repaired, alphabet, masks_of, extra_keys=True)


def _compile(
    source: JsonSchema,
    repaired: Repaired,
    alphabet: CharSet,
    masks_of: Callable[[CompiledSchema], MaskWriter],
    extra_keys: bool,
) -> Language:
    document = Document(repaired.schema, alphabet, KEYWORDS if extra_keys else MARKING_KEYWORDS)
    schema = CompiledSchema(LAYOUTS[source.layout], source.key_order, extra_keys)
    masks = masks_of(schema)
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
