"""A subschema's draft, and where references lead. Whatever validates an answer must agree.

Nothing is ever fetched.
"""

import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any

from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
from referencing import Registry, Resource, Specification
from referencing import jsonschema as specifications
from referencing._core import Resolver
from referencing.exceptions import NoSuchResource


def _subschemas(resource: Resource[Any]) -> Iterator[Any]:
    yield resource.contents
    for inner in resource.subresources():
        if isinstance(inner.contents, dict):
            yield from _subschemas(inner)


_BY_URI: dict[str, Resource[Any]] = {
    f"{scheme}://{uri.partition('://')[2]}": REGISTRY[uri]
    for uri in REGISTRY
    for scheme in ("http", "https")
    if "draft-03" not in uri
}
_AROUND = {id(inner): each.contents for each in _BY_URI.values() for inner in _subschemas(each)}


def retrieve_metaschema(uri: str) -> Resource[Any]:
    if uri not in _BY_URI:
        raise NoSuchResource(uri)
    return _BY_URI[uri]


def metaschema_around(contents: object) -> dict[str, Any] | None:
    """The bundled metaschema that this very object is, or is a subschema of."""
    return _AROUND.get(id(contents))


class Draft(IntEnum):
    V4 = 4
    V6 = 6
    V7 = 7
    V2019 = 2019
    V2020 = 2020


SPECIFICATIONS: dict[Draft, Specification[Any]] = {
    Draft.V4: specifications.DRAFT4,
    Draft.V6: specifications.DRAFT6,
    Draft.V7: specifications.DRAFT7,
    Draft.V2019: specifications.DRAFT201909,
    Draft.V2020: specifications.DRAFT202012,
}
TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")
_DIALECT = re.compile(
    r"https?://json-schema\.org/draft(?:-0([467])|/(2019)-09|/(2020)-12)/schema#?"
)


def draft_of(contents: dict[str, Any], root: object, inherited: Draft = Draft.V2020) -> Draft:
    """The draft that a subschema names, or else that of its parent or of the `$ref` to it.

    The `root` and the parts of a metaschema inherit nothing, so that they mean the same however
    they are reached.
    """
    named = named_draft(metaschema_around(contents) or contents)
    return named or (Draft.V2020 if contents is root else inherited)


def type_names(contents: dict[str, Any]) -> list[Any]:
    names = contents.get("type", [])
    return names if isinstance(names, list) else [names]


def named_draft(contents: dict[str, Any]) -> Draft | None:
    found = "$schema" in contents and _DIALECT.fullmatch(str(contents["$schema"]))
    return Draft(int(found[1] or found[2] or found[3])) if found else None


# A metaschema is retrieved only if the schema has nothing of its own by that URI.
_REGISTRY: Registry[Any] = Registry(retrieve=retrieve_metaschema)  # type: ignore[call-arg]


def root_resolver(root: Any, draft: Draft) -> Resolver[Any]:
    return _REGISTRY.resolver_with_root(SPECIFICATIONS[draft].create_resource(root))


def has_dynamic_anchors(text: str) -> bool:
    """Whether the schema with this JSON text may have some."""
    return "$dynamicAnchor" in text or "$recursiveAnchor" in text


def scope_of(resolver: Resolver[Any], has_own_anchors: Callable[[], bool]) -> tuple[str, ...]:
    """What a dynamic reference can tell of the way that led here, from the outside in.

    All the metaschemas of a draft have the same anchor, so only the outermost has a say. Telling
    the others apart would make a copy of each for every order in which they can be entered.
    """
    telling: dict[str, str] = {}
    for uri, registry in reversed(list(resolver.dynamic_scope())):
        if uri in registry and (metaschema := metaschema_around(registry.contents(uri))):
            telling.setdefault(f"of {metaschema['$schema']}", uri)
        elif has_own_anchors():
            telling.setdefault(uri, uri)
    return tuple(telling.values())
