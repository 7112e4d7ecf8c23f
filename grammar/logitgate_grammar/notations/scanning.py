"""A grammar or a pattern while it is read, with the errors and the advice that point into it."""

import math
import re
from typing import Any, NamedTuple, NoReturn

from ..errors import ConstraintError

MAX_DEPTH = 128
SIMPLE_COUNTS = {"*": (0, math.inf), "+": (1, math.inf), "?": (0, 1)}
_BETWEEN_SLASHES = re.compile(r"\s*/(?P<body>.+)/(?P<flags>[dgimsuvxy]{0,5})\s*", re.DOTALL)
_EDGE_HINT = r"\< and \> are read as the characters < and >. For the edge of a word, write \b."
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\\\[\]])*+\]", re.DOTALL)


def pattern_warnings(pattern: str) -> list[str]:
    has_edges = {r"\<", r"\>"} & {*_ESCAPE_OR_CLASS.findall(pattern)}
    return [hint for hint in (slash_hint(pattern), _EDGE_HINT if has_edges else None) if hint]


def slash_hint(pattern: str) -> str | None:
    """For what looks like a literal of JavaScript, Perl or PHP, such as `/^\\d+$/i`."""
    if not (found := _BETWEEN_SLASHES.fullmatch(pattern)):
        return None
    body = found["body"]
    is_path = "/" in _ESCAPE_OR_CLASS.sub("", body)
    if is_path and not (body.startswith("^") or body.endswith("$")):
        return None
    flags = "".join(flag for flag in "is" if flag in found["flags"])
    meant = f"(?{flags}){body}" if flags else body
    advice = f"write {meant}" if len(meant) <= 80 else "leave them and their flags out"
    return (
        "The slashes around the pattern are read as characters. "
        f"If they only delimit it, {advice} instead."
    )


class PatternText:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self.at = 0

    @property
    def is_over(self) -> bool:
        return self.at == len(self._pattern)

    def sees(self, text: str | tuple[str, ...]) -> bool:
        return self._pattern.startswith(text, self.at)

    def take(self, text: str) -> bool:
        found = self.sees(text)
        self.at += len(text) * found
        return found

    def peek(self, syntax: re.Pattern[str]) -> re.Match[str] | None:
        return syntax.match(self._pattern, self.at)

    def match(self, syntax: re.Pattern[str]) -> re.Match[str] | None:
        if found := self.peek(syntax):
            self.at = found.end()
        return found

    def next(self, problem: str) -> str:
        """One character. `problem` is what it means if there is none."""
        if self.is_over:
            self.fail(problem)
        self.at += 1
        return self._pattern[self.at - 1]

    def fail(self, problem: str) -> NoReturn:
        column = min(self.at + 1, len(self._pattern))
        sentences = f"At column {column} of the pattern: {problem}.", slash_hint(self._pattern)
        raise ConstraintError(" ".join(filter(None, sentences)), None, 1, column)


class Position(NamedTuple):
    grammar: str
    offset: int

    def error(self, problem: str) -> ConstraintError:
        """A fault at `grammar[offset]`. `problem` is a clause, with no capital and no full stop."""
        line, column = self.line, self.offset - self.grammar.rfind("\n", 0, self.offset)
        return ConstraintError(f"At line {line}, column {column}: {problem}.", None, line, column)

    def fail(self, problem: str) -> NoReturn:
        raise self.error(problem) from None

    @property
    def line(self) -> int:
        return self.grammar.count("\n", 0, self.offset) + 1


class Token(NamedTuple):
    kind: str
    text: str
    place: Position
    value: Any = None
    """What follows a directive that takes JSON."""


class TokenParser:
    def __init__(self, tokens: list[Token], warnings: list[str]) -> None:
        self._tokens = tokens
        self._at = 0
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
