"""Reads a whole schema: its drafts, its references, and the place of each fault or warning.

A document and its subschemas refer to each other. Keywords see both through `Subschema`.
"""

import json
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NoReturn

from referencing import jsonschema as specifications
from referencing._core import Resolver
from referencing.exceptions import Unresolvable

from ...errors import ConstraintError
from ...notations.regex import parse_pattern
from ...notations.scanning import pattern_warnings
from ...pointers import json_pointer
from ...terms.algebra import Term
from ...terms.chars import CharSet
from ...work import TooInvolvedError
from ..shapes.nodes import ANYTHING, NEVER, LoopError, Node, Shapes, all_of, with_negation
from .dialects import (
    SPECIFICATIONS,
    Draft,
    draft_of,
    has_dynamic_anchors,
    named_draft,
    root_resolver,
    scope_of,
)
from .rewriting import Lowered

_MAX_WARNINGS = 20
_HARMLESS = frozenset(
    [
        "$schema",
        "$id",
        "id",
        "$anchor",
        "$dynamicAnchor",
        "$recursiveAnchor",
        "$vocabulary",
        "$comment",
        "$defs",
        "definitions",
        "title",
        "description",
        "default",
        "examples",
        "deprecated",
        "readOnly",
        "writeOnly",
        "discriminator",
        "contentEncoding",
        "contentMediaType",
        "contentSchema",
    ]
)
"""Annotations that promise nothing about a value, and so need no warning."""
_READ_BY = {
    "then": ("if", Draft.V7),
    "else": ("if", Draft.V7),
    "additionalItems": ("items", Draft.V4),
    "minContains": ("contains", Draft.V2019),
    "maxContains": ("contains", Draft.V2019),
}
_COMBINATORS = ("oneOf", "anyOf", "allOf", "not", "if", "patternProperties", "$ref")


@dataclass(frozen=True, slots=True)
class Subschema:
    """One schema object within a document, with checked access to its keywords."""

    contents: dict[str, Any]
    draft: Draft
    resolver: Resolver[Any]
    document: "Document"

    def fail(self, keyword: str, problem: str) -> NoReturn:
        raise self.document.error(self.contents, keyword, problem)

    def expect(self, keyword: str, holds: bool, wanted: str) -> None:
        if not holds:
            self.fail(keyword, f"it must be {wanted}, not {self.contents[keyword]!r:.80}")

    def child(self, keyword: str, contents: object) -> Node:
        if not isinstance(contents, dict | bool):
            self.fail(keyword, f"a schema must be an object or a boolean, not {contents!r:.80}")
        return self.document.node(self.document.enter(contents, self))

    def node(self, keyword: str) -> Node:
        """The schema under `keyword`, which allows anything if it is absent."""
        return self.child(keyword, self.contents.get(keyword, True))

    def nodes(self, keyword: str) -> list[Node]:
        self.expect(keyword, isinstance(self.contents[keyword], list), "a list of schemas")
        return [self.child(keyword, each) for each in self.contents[keyword]]

    def mapping(self, keyword: str) -> dict[str, Any]:
        found = self.contents.get(keyword, {})
        is_object = isinstance(found, dict) and all(isinstance(key, str) for key in found)
        self.expect(keyword, is_object, "an object")
        return dict(found)

    def names(self, keyword: str, names: object) -> tuple[str, ...]:
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            self.fail(keyword, f"it needs a list of property names, not {names!r:.80}")
        return tuple(dict.fromkeys(names))

    def number(self, keyword: str) -> int | float:
        found: int | float = self.contents[keyword]
        is_finite = type(found) is int or (type(found) is float and math.isfinite(found))
        self.expect(keyword, is_finite, "a number")
        return found

    def count(self, keyword: str) -> int:
        found = self.number(keyword)
        self.expect(keyword, found >= 0 and found == int(found), "a whole number, 0 or more")
        return min(int(found), 2**53)  # so that it mixes with floats

    def pattern(self, keyword: str, pattern: object, surely: bool = True) -> Term:
        if not isinstance(pattern, str):
            self.fail(keyword, f"a pattern must be a string, not {pattern!r:.80}")
        for hint in pattern_warnings(pattern):
            self.document.hint(self.contents, keyword, hint)
        try:
            return parse_pattern(pattern, anywhere=True, surely=surely)
        except ConstraintError as error:
            self.fail(keyword, f"{error} Rewrite or remove the pattern {pattern!r:.80}")


Keyword = Callable[[Subschema], Node]
Keywords = Mapping[Draft, Mapping[str, Keyword]]


class Document:
    """Checks every subschema that can apply, at once. Their shapes are left for later."""

    def __init__(self, contents: object, alphabet: CharSet, known: Keywords) -> None:
        if not isinstance(contents, dict | bool):
            raise ConstraintError(f"A schema must be an object or a boolean: {contents!r:.80}", "")
        self._has_dynamic_anchors = has_dynamic_anchors(_as_json(contents).decode())
        self._contents = contents
        self._known = known
        self._alphabet = alphabet | CharSet.between(0, 0x1F)  # those are escaped
        self._shared: dict[Hashable, Node] = {}
        self._read: list[tuple[Subschema, Node, list[Node]]] = []
        self._followed: list[tuple[dict[str, Any], str, dict[str, Any]]] = []
        self._warnings: dict[str, tuple[dict[str, Any], str]] = {}
        self.quoting: list[Subschema] = []
        """Those that ask for a quote."""
        self.root = self.node(contents if isinstance(contents, bool) else self._start(contents))
        for schema, _, meaning in self._read:  # it grows meanwhile, so that nothing recurses
            meaning.append(all_of([read(schema) for read in self._keywords(schema)]))

    def _start(self, contents: dict[str, Any]) -> Subschema:
        draft = self._draft(contents, Draft.V2020)
        self._check_identifier(contents, draft)
        return Subschema(contents, draft, root_resolver(contents, draft), self)

    def _draft(self, contents: dict[str, Any], inherited: Draft) -> Draft:
        if "$schema" in contents and named_draft(contents) is None:
            dialect = contents["$schema"]
            if "draft-03" in str(dialect):
                problem = "draft 3 is not supported. Use draft 4 or later"
                raise self.error(contents, "$schema", problem)
            self.warn(contents, "$schema", f"The dialect {dialect!r:.80} is unknown")
        return draft_of(contents, self._contents, inherited)

    def _check_identifier(self, contents: dict[str, Any], draft: Draft) -> bool:
        keyword = "id" if draft is Draft.V4 else "$id"
        if not isinstance(contents.get(keyword, ""), str):
            raise self.error(contents, keyword, "it must be a string")
        return keyword in contents

    def enter(self, contents: dict[str, Any] | bool, parent: Subschema) -> Subschema | bool:
        if isinstance(contents, bool):
            return contents
        draft, resolver = self._draft(contents, parent.draft), parent.resolver
        if self._check_identifier(contents, draft):
            try:
                resolver = resolver.in_subresource(SPECIFICATIONS[draft].create_resource(contents))
            except ValueError as error:
                raise self.error(contents, "$id", f"it is no URI ({error})") from error
        return Subschema(contents, draft, resolver, self)

    def resolve(self, schema: Subschema, keyword: str) -> Subschema | bool:
        reference = schema.contents[keyword]
        schema.expect(keyword, isinstance(reference, str), "a string")
        try:
            if keyword == "$recursiveRef":
                found = specifications.lookup_recursive_ref(schema.resolver)
            else:
                found = schema.resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError, AttributeError):
            problem = f"{reference!r:.200} is not in this schema. Remote references are never"
            schema.fail(keyword, f"{problem} fetched: put what it names under $defs")
        target = found.contents
        if isinstance(target, bool):
            return target
        if not isinstance(target, dict):
            schema.fail(keyword, f"{reference!r:.200} does not point to a schema")
        self._followed.append((schema.contents, keyword, target))
        return Subschema(target, self._draft(target, schema.draft), found.resolver, self)

    def shared(self, key: Hashable, make: Callable[[], Node]) -> Node:
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def node(self, schema: Subschema | bool) -> Node:
        if isinstance(schema, bool):
            return ANYTHING if schema else NEVER
        if _HARMLESS.issuperset(schema.contents):
            return ANYTHING
        is_dynamic = schema.draft >= Draft.V2019
        scope = scope_of(schema.resolver, lambda: self._has_dynamic_anchors) if is_dynamic else ()
        key = (id(schema.contents), schema.draft, scope)
        return self.shared(key, lambda: self._defer(schema))

    def _defer(self, schema: Subschema) -> Node:
        meaning: list[Node] = []

        def expand(negated: bool) -> Shapes:
            try:
                return (~meaning[0] if negated else meaning[0]).shapes
            except (LoopError, TooInvolvedError) as error:
                raise self._locate(error, schema) from None

        node = with_negation(partial(expand, False), partial(expand, True))
        self._read.append((schema, node, meaning))
        return node

    def locate(self, error: ConstraintError) -> ConstraintError:
        """Blames the first combinator for a fault that arose in no subschema in particular."""
        located = (self._locate(error, schema) for schema, _, _ in self._read)
        fallback = ConstraintError(f"Cannot enforce the schema: {error}. Simplify it.", "")
        return next((each for each in located if each.pointer is not None), fallback)

    def _locate(self, error: ConstraintError, schema: Subschema) -> ConstraintError:
        keyword = next((each for each in _COMBINATORS if each in schema.contents), None)
        if error.pointer is not None or keyword is None:
            return error
        located = self.error(schema.contents, keyword, f"{error}. Simplify it")
        return type(error)(str(located), located.pointer)

    def _keywords(self, schema: Subschema) -> Iterator[Keyword]:
        known, contents = self._known[schema.draft], schema.contents
        overridden = schema.draft <= Draft.V7 and "$ref" in contents
        for keyword in contents:
            reader, since = _READ_BY.get(keyword, (keyword, Draft.V4))
            if keyword in _HARMLESS:
                continue
            if reader not in known or since > schema.draft:
                self.warn(contents, keyword, f"{keyword!r:.80} is no keyword of this draft")
            elif overridden and keyword != "$ref":
                self.warn(contents, keyword, f"This draft ignores {keyword!r} beside a $ref")
            elif reader == keyword:
                yield known[keyword]

    def can_spell(self, text: str) -> bool:
        return all(map(self._alphabet.__contains__, set(text)))

    def warn(self, contents: dict[str, Any], keyword: str, problem: str) -> None:
        self._warnings.setdefault(f"{problem}, so it is not enforced", (contents, keyword))

    def hint(self, contents: dict[str, Any], keyword: str, advice: str) -> None:
        self._warnings.setdefault(advice.removesuffix("."), (contents, keyword))

    def warnings(self) -> tuple[str, ...]:
        listed = [
            f"{problem} (at {self.pointer(*place)})."
            for problem, place in list(self._warnings.items())[:_MAX_WARNINGS]
        ]
        more = len(self._warnings) - len(listed)
        return (*listed, f"There are {more} more such warnings.") if more else tuple(listed)

    def error(self, contents: dict[str, Any], keyword: str, problem: str) -> ConstraintError:
        pointer = self.pointer(contents, keyword)
        return ConstraintError(f"Cannot enforce {keyword!r} at {pointer}: {problem}.", pointer)

    def explain_emptiness(self, is_empty: Callable[[Node], bool]) -> ConstraintError:
        """Blames the innermost subschema that no value meets, on the way down from the root."""
        empty = [self._pointers[id(s.contents)] for s, node, _ in self._read if is_empty(node)]
        pointer = max(empty, key=lambda pointer: pointer.count("/"), default="")
        return ConstraintError(
            f"The schema is unsatisfiable: no value was found for {pointer or 'its root'}. Look "
            "there for keywords that contradict each other, recursion that cannot end, or a "
            "shortest value of over a megabyte."
            + "".join(f" {warning}" for warning in self.warnings()[:3]),
            pointer,
        )

    def pointer(self, contents: dict[str, Any], keyword: str) -> str:
        return self._pointers[id(contents)] + json_pointer(keyword)

    @cached_property
    def _pointers(self) -> dict[int, str]:
        """A place in a metaschema continues from the first reference that led there."""
        pointers: dict[int, str] = {}
        _add_pointers(self._contents, "", pointers)
        for referrer, keyword, target in self._followed:
            if id(target) not in pointers:
                _add_pointers(target, pointers[id(referrer)] + json_pointer(keyword), pointers)
        return pointers


def _add_pointers(root: object, pointer: str, pointers: dict[int, str]) -> None:
    pointers[id(root)] = pointer
    queue = [root]
    for container in queue:
        above = pointers[id(container)]
        children = container.items() if isinstance(container, dict) else ()
        for key, child in enumerate(container) if isinstance(container, list) else children:
            if isinstance(child, dict | list) and id(child) not in pointers:
                is_lowered = isinstance(child, Lowered)  # its author wrote it where the list is
                place = above.rpartition("/")[0] if is_lowered else above + json_pointer(key)
                pointers[id(child)] = place
                queue.append(child)


def _as_json(contents: object) -> bytes:
    try:
        return json.dumps(contents, ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:  # such as a date from YAML, or a lone surrogate
        raise ConstraintError(
            f"The schema is not valid JSON in UTF-8: {error!s:.200}", ""
        ) from None
