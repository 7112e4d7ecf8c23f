"""The shapes of constants and strings."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ...terms.algebra import (
    ANY_CHAR,
    ANY_TEXT,
    NOTHING,
    Term,
    Words,
    intersect,
    negate,
    repeat,
    union,
    words,
)
from ...terms.search import is_proven_empty
from .nodes import WHOLE, Node, Shape
from .values import CONSTANTS, Kind, Unquoted


@dataclass(frozen=True, eq=False)
class ConstantShape(Shape):
    """Some of `null`, `true` and `false`."""

    kind = Kind.CONSTANT
    spellings: tuple[bytes, ...] = tuple(CONSTANTS)

    @staticmethod
    def of(spellings: Sequence[bytes]) -> "ConstantShape | None":
        return ConstantShape(tuple(s for s in CONSTANTS if s in spellings)) if spellings else None

    def meet(self, other: "ConstantShape") -> "ConstantShape | None":
        return ConstantShape.of([s for s in self.spellings if s in other.spellings])

    def admits(self, value: bool | None) -> bool:
        return any(CONSTANTS[spelling] is value for spelling in self.spellings)

    def implies(self, other: "ConstantShape", depth: int) -> bool:
        return set(self.spellings) <= set(other.spellings)

    @classmethod
    def unite(cls, shapes: Sequence["ConstantShape"]) -> Sequence["ConstantShape"]:
        united = cls.of([spelling for shape in shapes for spelling in shape.spellings])
        return [united] if united else []


@dataclass(frozen=True, eq=False)
class StringShape(Shape):
    """The length stays outside the term, so that a bound of a million costs no states."""

    kind = Kind.STRING
    term: Term = ANY_TEXT
    min_length: int = 0
    max_length: float = math.inf
    keyword: str | None = None
    """What made `term`: "pattern", "format", "enum" or "x-quote". It only serves to blame."""
    is_quote: bool = False
    """Whether it must also stand in the passages, which only the recogniser knows."""
    is_date: bool = False
    """As a quote, it may then stand there in any spelling."""

    def among(self, dates: Collection[str]) -> "StringShape":
        """Those of its strings that are among these."""
        return StringShape(words(filter(self.admits, dates)), keyword="x-quote")

    def meet(self, other: "StringShape") -> "StringShape | None":
        marks = self.is_quote or other.is_quote, self.is_date or other.is_date
        for listed, rest in ((self, other), (other, self)):
            if isinstance(listed.term, Words):
                kept = [text for text in listed.term.words if listed.admits(text)]
                kept = [text for text in kept if rest.admits(text)]
                shape = StringShape(words(kept), 0, math.inf, listed.keyword, *marks)
                return shape if kept else None
        term = intersect(self.term, other.term)
        least = max(self.min_length, other.min_length)
        most = min(self.max_length, other.max_length)
        possible = term is not NOTHING and max(least, term.least) <= min(most, term.most)
        keyword = self.keyword or other.keyword
        return StringShape(term, least, most, keyword, *marks) if possible else None

    def admits(self, value: str) -> bool:
        if self.is_quote and isinstance(value, Unquoted):
            return False
        fits = self.min_length <= len(value) <= self.max_length
        return fits and (self.term is ANY_TEXT or self.term.matches(value))

    def implies(self, other: "StringShape", depth: int) -> bool:
        if other.is_quote and not (self.is_quote and self.is_date <= other.is_date):
            return False
        if isinstance(self.term, Words):
            return all(map(other.admits, self.term.words))
        least, most = max(self.min_length, self.term.least), min(self.max_length, self.term.most)
        if least < other.min_length or most > other.max_length:
            return False
        return other.term is ANY_TEXT or is_proven_empty(intersect(self.term, negate(other.term)))

    @classmethod
    def unite(cls, shapes: Sequence["StringShape"]) -> Sequence["StringShape"]:
        if len(shapes) < 2:
            return shapes
        groups: dict[tuple[int, float, bool, bool], list[StringShape]] = {}
        for shape in shapes:
            bounds = shape.min_length, shape.max_length, shape.is_quote, shape.is_date
            groups.setdefault(bounds, []).append(shape)
        return [_as_one(group) for group in groups.values()]


def _as_one(shapes: list[StringShape]) -> StringShape:
    """The union of shapes that differ only in their terms. It is an enum only if they all are."""
    term = _united([shape.term for shape in shapes])
    namers = [shape for shape in shapes if not isinstance(shape.term, Words)] or shapes
    keyword = None if term is ANY_TEXT else next((s.keyword for s in namers if s.keyword), None)
    return replace(shapes[0], term=term, keyword=keyword)


def _united(terms: list[Term]) -> Term:
    listed = words(text for term in terms if isinstance(term, Words) for text in term.words)
    others = [term for term in terms if not isinstance(term, Words)]
    return ANY_TEXT if ANY_TEXT in others else union([listed, *others])


def strings_of(node: Node) -> Term:
    shapes = node.shapes[Kind.STRING]
    terms = (intersect(s.term, repeat(ANY_CHAR, s.min_length, s.max_length)) for s in shapes)
    return ANY_TEXT if shapes is WHOLE else union(terms)
