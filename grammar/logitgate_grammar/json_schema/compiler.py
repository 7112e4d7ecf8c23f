"""Compiles a JSON Schema to a recogniser and a grammar for masks."""

from ..errors import ConstraintError
from ..masks.lark_writer import LarkWriter
from ..sources import JsonSchema
from ..state import Language
from ..terms.chars import CharSet
from ..work import TooInvolvedError, WorkLimit
from .masks.writer import MaskWriter
from .reading.document import Document
from .reading.drafts import KEYWORDS
from .recogniser.layout import LAYOUTS
from .recogniser.schema import CompiledSchema
from .recogniser.states import start_of
from .shapes.nodes import LoopError

_MAX_WORK = 2_000_000


def compile_json_schema(source: JsonSchema, alphabet: CharSet, writer: LarkWriter) -> Language:
    if source.layout not in LAYOUTS:
        raise ConstraintError(f"Unknown layout {source.layout!r}. Use one of {[*LAYOUTS]}.")
    document = Document(source.schema, alphabet, KEYWORDS)
    schema = CompiledSchema(LAYOUTS[source.layout])
    try:
        with WorkLimit(_MAX_WORK):
            if schema.shortest(document.root, 0) is None:
                raise document.explain_emptiness(lambda node: schema.shortest(node, 0) is None)
            rule = MaskWriter(schema, writer).write(document.root)
    except (TooInvolvedError, LoopError) as error:
        raise document.locate(error) from None
    return Language(start_of(document.root, schema), rule, document.warnings())
