"""A pattern while it is read, with the errors and the advice that point into it."""

import re
from typing import NoReturn

from ..errors import ConstraintError

_BETWEEN_SLASHES = re.compile(r"\s*/(?P<body>.+)/(?P<flags>[dgimsuvxy]{0,5})\s*", re.DOTALL)
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\\\[\]])*+\]", re.DOTALL)


def pattern_warnings(pattern: str) -> list[str]:
    return [hint for hint in (slash_hint(pattern), _word_edge_hint(pattern)) if hint]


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


def _word_edge_hint(pattern: str) -> str | None:
    if not {r"\<", r"\>"} & {*_ESCAPE_OR_CLASS.findall(pattern)}:
        return None
    return r"\< and \> are read as the characters < and >. For the edge of a word, write \b."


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
