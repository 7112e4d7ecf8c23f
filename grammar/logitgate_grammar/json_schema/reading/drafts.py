"""The keywords of each draft."""

from functools import partial

from ..shapes.nodes import Node
from .document import Draft, Keyword, Subschema
from .keywords import SINCE_DRAFT
from .unevaluated import unevaluated_items, unevaluated_properties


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
