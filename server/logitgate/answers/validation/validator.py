"""Takes jsonschema's keywords through a schema, in place of its own validator.

That one forgets its verdicts, which makes nested unions exponential. It also recurses without
bound, and goes back to its stock keywords at each `$schema`.
"""

import json
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator, ValidationError
from referencing._core import Resolver
from referencing.jsonschema import lookup_recursive_ref

from logitgate.answers.validation.deadline import Deadline
from logitgate.answers.validation.patterns import Patterns
from logitgate.answers.validation.quotes import Quotes
from logitgate_grammar.json_schema.reading.dialects import SPECIFICATIONS, Draft, draft_of
from logitgate_grammar.json_schema.reading.references import (
    has_dynamic_anchors,
    root_resolver,
    scope_of,
)

Errors = Iterable[ValidationError]
Keyword = Callable[["Validator", Any, Any, dict[str, Any]], Errors]

_MAX_DEPTH = 32  # subschemas on Python's stack at once, at about five frames each
_TYPES = Draft202012Validator.TYPE_CHECKER.redefine(
    "integer",
    lambda _, value: type(value) is int or (isinstance(value, Decimal) and value == int(value)),
)


class Violation(NamedTuple):
    keyword: str
    path: tuple[str | int, ...]

    def error(self, *above: str | int) -> ValidationError:
        return ValidationError("", validator=self.keyword, path=above + self.path)


class _TooDeepError(Exception):
    """Unwinds the stack, and leaves what was under way to be taken up again."""


class Validation:
    """One answer's validation. It judges each value at most once by each subschema."""

    def __init__(
        self,
        root: Any,
        keywords: Mapping[Draft, Mapping[str, Keyword]],
        deadline: Deadline,
        quotes: Quotes | None = None,
    ) -> None:
        self.quotes = quotes
        self.quoted: set[str] = set()
        """The pointers of the values that have met `x-quote`."""
        self.root = root
        self.keywords = keywords
        self.deadline = deadline
        self._validators: dict[Hashable, Validator] = {}
        self._verdicts: dict[tuple[Validator, int], Violation | None] = {}
        self._under_way: dict[tuple[Validator, int], Any] = {}
        self._depth_limit = 0

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns(self.deadline)

    def run(self, instance: Any) -> Violation | None:
        draft = draft_of(self.root, self.root) if isinstance(self.root, dict) else Draft.V2020
        root = self.validator(self.root, draft, root_resolver(self.root, draft))
        self._under_way[root, id(instance)] = instance
        try:
            while self._under_way:
                self._resume_innermost()
            return self._verdicts[root, id(instance)]
        finally:
            self._let_go()

    def _resume_innermost(self) -> None:
        (validator, _), instance = self._under_way.popitem()
        self._depth_limit = len(self._under_way) + _MAX_DEPTH
        with suppress(_TooDeepError):
            self.judge(validator, instance)

    def _let_go(self) -> None:
        """Breaks the circles of references, which would wait for the garbage collector."""
        for validator in self._validators.values():
            validator.targets.clear()
        for table in (self._validators, self._verdicts, self._under_way):
            table.clear()

    def judge(self, validator: "Validator", instance: Any) -> Violation | None:
        key = (validator, id(instance))  # the whole answer stays alive, so no id is used again
        if key not in self._verdicts:
            if key in self._under_way:
                raise RecursionError("a schema refers to itself before any value is read")
            self.deadline.check()
            self._under_way[key] = instance
            if len(self._under_way) > self._depth_limit:
                raise _TooDeepError
            self._verdicts[key] = validator.first_violation(instance)
            del self._under_way[key]
        return self._verdicts[key]

    def validator(self, schema: Any, draft: Draft, resolver: Resolver[Any]) -> "Validator":
        key = (id(schema), draft, scope_of(resolver, lambda: self._has_dynamic_anchors))
        if key not in self._validators:
            self._validators[key] = Validator(self, schema, draft, resolver)
        return self._validators[key]

    @cached_property
    def _has_dynamic_anchors(self) -> bool:
        return has_dynamic_anchors(json.dumps(self.root))


class Validator:
    """A subschema, with those methods of jsonschema's validators that its keywords call."""

    is_type = staticmethod(_TYPES.is_type)

    def __init__(
        self, validation: Validation, schema: Any, draft: Draft, resolver: Resolver[Any]
    ) -> None:
        self.validation = validation
        self.schema = schema
        self.draft = draft
        self.targets: dict[int | str, Validator] = {}
        self._resolver = resolver

    def first_violation(self, instance: Any) -> Violation | None:
        schema, known = self.schema, self.validation.keywords[self.draft]
        if isinstance(schema, bool):
            return None if schema else Violation("", ())
        for name in ("$ref",) if "$ref" in schema and self.draft <= Draft.V7 else schema:
            if name in known:
                for error in known[name](self, schema[name], instance, schema):
                    inner = error.validator if isinstance(error.validator, str) else ""
                    return Violation(inner or name, tuple(error.path))
        return None

    def is_valid(self, instance: Any) -> bool:
        return self.validation.judge(self, instance) is None

    def errors(self, instance: Any, path: str | int | None = None) -> Errors:
        """The first error only."""
        if (violation := self.validation.judge(self, instance)) is None:
            return ()
        return (violation.error() if path is None else violation.error(path),)

    def descend(
        self, instance: Any, schema: Any, path: str | int | None = None, schema_path: object = None
    ) -> Errors:
        return self.evolve(schema).errors(instance, path)

    def evolve(self, schema: Any) -> "Validator":
        """The validator of a schema directly within this one."""
        if id(schema) not in self.targets:
            draft, resolver = self._draft_of(schema), self._resolver
            if isinstance(schema, dict) and ("$id" in schema or "id" in schema):
                resolver = resolver.in_subresource(SPECIFICATIONS[draft].create_resource(schema))
            self.targets[id(schema)] = self.validation.validator(schema, draft, resolver)
        return self.targets[id(schema)]

    def follow(self, keyword: str) -> "Validator":
        """The validator of the schema that the reference under `keyword` names."""
        if keyword not in self.targets:
            if keyword == "$recursiveRef":
                found = lookup_recursive_ref(self._resolver)
            else:
                found = self._resolver.lookup(self.schema[keyword])
            draft = self._draft_of(found.contents)
            self.targets[keyword] = self.validation.validator(found.contents, draft, found.resolver)
        return self.targets[keyword]

    def _draft_of(self, schema: Any) -> Draft:
        is_object = isinstance(schema, dict)
        return draft_of(schema, self.validation.root, self.draft) if is_object else self.draft
