"""The keywords of each draft, and the same again for `extra_keys=False`.

The second set marks each object with what its schema says of undeclared keys. The marks change no
node's values. They meet as shapes do, so they can be judged once `allOf`, `$ref` and the like have
brought together all that is said of an object.
"""

from functools import partial

from ..shapes.containers import ANY_OBJECT, ObjectShape, OtherKeys
from ..shapes.nodes import WHOLE, Node, Shapes, all_of, any_of, only, restriction
from ..shapes.values import Kind
from .dialects import Draft
from .document import Keyword, Subschema
from .keywords import SINCE_DRAFT
from .tags import branches_of
from .unevaluated import unevaluated_items, unevaluated_properties

_WELCOMING = ("additionalProperties", "patternProperties", "unevaluatedProperties", "propertyNames")


def _reference(keyword: str, schema: Subschema) -> Node:
    return schema.document.node(schema.document.resolve(schema, keyword))


def _keywords_of(draft: Draft) -> dict[str, Keyword]:
    known = {
        k: f for since, added in SINCE_DRAFT.items() if since <= draft for k, f in added.items()
    }
    known["$ref"] = partial(_reference, "$ref")
    if draft >= Draft.V2019:
        dynamic = "$dynamicRef" if draft is Draft.V2020 else "$recursiveRef"
        known[dynamic] = partial(_reference, dynamic)
        known["unevaluatedProperties"] = unevaluated_properties
        known["unevaluatedItems"] = unevaluated_items
    return known


KEYWORDS = {draft: _keywords_of(draft) for draft in Draft}


def _marked(read: Keyword, schema: Subschema) -> Node:
    node = read(schema)
    if not (mark := _mark_of(schema)):
        return node
    shapes = [ObjectShape(other_keys=mark)]
    marker = schema.document.shared(mark, lambda: restriction(Kind.OBJECT, lambda: shapes, tuple))
    return all_of([node, marker])


def _mark_of(schema: Subschema) -> OtherKeys:
    contents = schema.contents
    if not contents.keys().isdisjoint(_WELCOMING):
        return OtherKeys.WELCOME
    if not contents.get("properties"):
        return OtherKeys.UNSPOKEN
    # An old draft ignores `properties` beside a `$ref`, so those can come only as other keys.
    is_ignored = schema.draft <= Draft.V7 and "$ref" in contents
    return OtherKeys.WELCOME if is_ignored else OtherKeys.LISTED


def _any_of(schema: Subschema) -> Node:
    """A branch that allows every object must not swallow the keys that the others declare."""
    branches = branches_of(schema, "anyOf")
    union = any_of(branches)

    def expand() -> Shapes:
        if union.shapes[Kind.OBJECT] is not WHOLE:
            return union.shapes
        objects = (shape for branch in branches for shape in branch.shapes[Kind.OBJECT])
        marked = [shape for shape in objects if shape and shape.other_keys]
        return only(Kind.OBJECT, [ANY_OBJECT, *marked], union.shapes) if marked else union.shapes

    return Node(expand, lambda: ~union)


def _marking(known: dict[str, Keyword]) -> dict[str, Keyword]:
    speaking = [keyword for keyword in ("properties", "$ref", *_WELCOMING) if keyword in known]
    return {**known, **{k: partial(_marked, known[k]) for k in speaking}, "anyOf": _any_of}


MARKING_KEYWORDS = {draft: _marking(known) for draft, known in KEYWORDS.items()}
