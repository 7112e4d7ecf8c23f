"""Where whitespace goes. No layout allows an endless run of it."""

from dataclasses import dataclass
from functools import cached_property

from ...notations.regex import parse_pattern
from ...terms.algebra import EMPTY_TEXT, Term, concat, literal
from ...terms.search import shortest

_MAX_INDENTS = 12


@dataclass(frozen=True)
class Gap:
    """Punctuation and blanks between values."""

    term: Term

    @cached_property
    def text(self) -> bytes:
        """What an ending writes here."""
        return rest_of(self.term)


def rest_of(term: Term) -> bytes:
    return b"" if term.nullable else (shortest(term) or "").encode()


@dataclass(frozen=True)
class Spacing:
    """The gaps of a container at one depth."""

    first: Gap
    comma: Gap
    colon: Gap
    last: Gap  # before the closing bracket, unless the container is empty
    inner_depth: int = 0

    def before(self, index: int) -> Gap:
        return self.comma if index else self.first

    def close(self, size: int, bracket: bytes) -> Gap:
        return self._closers[size > 0, bracket]

    @cached_property
    def _closers(self) -> dict[tuple[bool, bytes], Gap]:
        return {
            (filled, bracket.encode()): Gap(concat(blank, literal(bracket)))
            for filled, blank in ((False, EMPTY_TEXT), (True, self.last.term))
            for bracket in "]}"
        }


Layout = tuple[Spacing, ...]
"""The spacing at each depth. Layouts that do not indent have one depth only."""


def _spacing(*patterns: str, inner_depth: int = 0) -> Spacing:
    first, comma, colon, last = (Gap(parse_pattern(pattern)) for pattern in patterns)
    return Spacing(first, comma, colon, last, inner_depth)


def _indented(depth: int) -> Spacing:
    outer, inner = "\n" + "  " * depth, "\n" + "  " * (depth + 1)
    return _spacing(inner, "," + inner, ": ", outer, inner_depth=min(depth + 1, _MAX_INDENTS - 1))


_BLANKS = r"[ \t\n]{0,40}"
LAYOUTS: dict[str, Layout] = {
    "spaced": (_spacing("", ", ", ": ", ""),),
    "compact": (_spacing("", ",", ":", ""),),
    "indented": tuple(map(_indented, range(_MAX_INDENTS))),
    "flexible": (_spacing(_BLANKS, " ?," + _BLANKS, " ?:" + _BLANKS, _BLANKS),),
}
