"""Parses what stands to the right of a definition's colon."""

import math
from collections.abc import Callable
from typing import Literal, NoReturn, TypeVar

from .literals import read_range, read_regex, read_string
from .nodes import Expression, Json, Name, Operation, Recurring, Special
from .substrings import read_substrings
from .tokens import Token

_Item = TypeVar("_Item")

_MAX_DEPTH = 128
_MAX_DIGITS = 9
_SIMPLE_COUNTS = {"*": (0, math.inf), "+": (1, math.inf), "?": (0, 1)}
_CLOSERS = {"(": ")", "[": "]"}
_AFTER_SEQUENCE = ("|", "&", "->", ")", "]", "\n", "")


class ExpressionParser:
    def __init__(self, tokens: list[Token], warnings: list[str]) -> None:
        self._tokens = tokens
        self._at = 0
        self._depth = 0
        self._warnings = warnings

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[min(self._at + ahead, len(self._tokens) - 1)]

    def next(self) -> Token:
        self._at += 1
        return self.peek(-1)

    def take(self, text: str) -> bool:
        found = self.peek().text == text
        self._at += found
        return found

    def expect(self, wanted: str, *kinds: str) -> Token:
        """The next token, which has one of `kinds`, or else is the mark that `wanted` quotes."""
        is_right = self.peek().kind in kinds if kinds else repr(self.peek().text) == wanted
        return self.next() if is_right else self.fail(wanted)

    def fail(self, wanted: str) -> NoReturn:
        token = self.peek()
        found = repr(token.text[:40]) if token.text.strip() else "the end of the line"
        token.place.fail(f"expected {wanted}, found {found}")

    def listed(self, item: Callable[[], _Item], closer: str) -> tuple[_Item, ...]:
        items = [item()]
        while self.take(",") and self.peek().text != closer:
            items.append(item())
        self.expect(repr(closer))
        return tuple(items)

    def name(self) -> Name:
        token = self.expect("a name", "rule", "terminal")
        return Name(token.place, token.text)

    def alternatives(self) -> Expression:
        return self._joined("|", self._alternative)

    def value(self) -> Expression:
        if self.peek().kind in ("rule", "terminal"):
            return self._use(self.name())
        token = self.peek()
        if token.text == "%json":
            return Json(token.place, self.next().value)
        if token.text == "%regex":
            return read_substrings(self.next())
        self.expect("a name, a string or a pattern", "string", "pattern", "special")
        if token.kind == "special":
            return Special(token.place, token.text)
        if token.kind == "pattern":
            return read_regex(token)
        if self.take(".."):
            return read_range(token, self.expect("a string", "string"), self._warnings)
        return read_string(token, self._warnings)

    def _joined(self, operator: Literal["|", "&"], part: Callable[[], Expression]) -> Expression:
        parts = [part()]
        while self.take(operator):
            parts.append(part())
        return parts[0] if len(parts) == 1 else Operation(parts[0].place, operator, tuple(parts))

    def _alternative(self) -> Expression:
        node = self._joined("&", self._sequence)
        if self.take("->"):  # an alias only names a branch of the parse tree
            self.name()
        return node

    def _sequence(self) -> Expression:
        place, parts = self.peek().place, []
        while self.peek().text not in _AFTER_SEQUENCE:
            parts.append(self._counted(self._atom()))
        return parts[0] if len(parts) == 1 else Operation(place, "sequence", tuple(parts))

    def _atom(self) -> Expression:
        token = self.peek()
        if self.take("~"):
            return Operation(token.place, "~", (self._nested(self._atom),))
        if token.text not in _CLOSERS:
            return self.value()
        self.next()
        body = self._nested(self.alternatives)
        if not self.take(_CLOSERS[token.text]):
            token.place.fail(f"this {token.text!r} is not closed")
        return body if token.text == "(" else Recurring(token.place, body, 0, 1)

    def _nested(self, parse: Callable[[], Expression]) -> Expression:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            self.peek().place.fail(f"groups are nested more than {_MAX_DEPTH} deep")
        node = parse()
        self._depth -= 1
        return node

    def _use(self, name: Name) -> Name:
        is_count = self.peek(1).kind == "number" or self.peek(1).text == ","
        if name.is_terminal or is_count or not self.take("{"):
            return name
        return Name(name.place, name.text, self.listed(lambda: self._nested(self.value), "}"))

    def _counted(self, body: Expression) -> Expression:
        place = self.peek().place
        if (counts := self._counts()) is None:
            return body
        if counts[0] > counts[1]:
            place.fail("the counts are out of order")
        return Recurring(body.place, body, *counts)

    def _counts(self) -> tuple[int, float] | None:
        if self.peek().text in _SIMPLE_COUNTS:
            return _SIMPLE_COUNTS[self.next().text]
        if self.peek(1).kind == "number" and self.take("~"):  # any other `~` negates
            low = self._count()
            return low, self._count() if self.take("..") else low
        if not self.take("{"):
            return None
        low = 0 if self.peek().text == "," else self._count()
        high: float = low
        if self.take(","):
            high = math.inf if self.peek().text == "}" else self._count()
        self.expect("'}'")
        return low, high

    def _count(self) -> int:
        token = self.expect("a count", "number")
        if token.text.startswith("-") or len(token.text) > _MAX_DIGITS:
            token.place.fail(f"a count runs from 0 to {10**_MAX_DIGITS - 1:,}")
        return int(token.text)
