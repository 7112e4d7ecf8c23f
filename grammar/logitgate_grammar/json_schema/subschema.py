"""One schema object within a document, with checked access to its keywords."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NoReturn

from ..errors import ConstraintError
from ..text.pattern import parse_pattern
from ..text.terms import Term
from .nodes import Node

if TYPE_CHECKING:
    from referencing._core import Resolver

    from .document import Document


class Draft(IntEnum):
    V4 = 4
    V6 = 6
    V7 = 7
    V2019 = 2019
    V2020 = 2020


@dataclass(frozen=True, slots=True)
class Subschema:
    contents: dict[str, Any]
    draft: Draft
    resolver: "Resolver[Any]"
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
        try:
            return parse_pattern(pattern, anywhere=True, surely=surely)
        except ConstraintError as error:
            self.fail(keyword, f"{error} Rewrite or remove the pattern {pattern!r:.80}")
