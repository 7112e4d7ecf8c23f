"""JSON Schema.

document, keywords   a schema becomes a graph of nodes: sets of values, closed under negation
nodes, shapes        a node expands to a union of shapes, each of one JSON type
conditions           what no grammar can say about an array or an object
cursors, states      the exact recogniser, and its endings
mask                 the looser grammar for llguidance
"""

from ..errors import ConstraintError
from ..lark_writer import LarkWriter
from ..sources import JsonSchema
from ..state import Language
from ..text.chars import CharSet
from ..work import TooInvolvedError, WorkLimit
from .document import Document
from .examples import Examples
from .layout import LAYOUTS
from .mask import write_mask
from .nodes import LoopError
from .states import start_of

_MAX_WORK = 2_000_000


def compile_json_schema(source: JsonSchema, alphabet: CharSet, writer: LarkWriter) -> Language:
    if source.layout not in LAYOUTS:
        raise ConstraintError(f"Unknown layout {source.layout!r}. Use one of {[*LAYOUTS]}.")
    document = Document(source.schema, alphabet)
    examples = Examples(LAYOUTS[source.layout])
    try:
        with WorkLimit(_MAX_WORK):
            if examples.shortest(document.root, 0) is None:
                raise document.explain_emptiness(lambda node: examples.shortest(node, 0) is None)
            rule = write_mask(document.root, examples, writer)
    except (TooInvolvedError, LoopError) as error:
        raise document.locate(error) from None
    return Language(start_of(document.root, examples), rule, document.warnings())
