"""Divides delimited text into rows, so that a malformed row costs no other."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from logitgate.errors import LogitgateError

_NO_QUOTING = "If the file does not quote its cells, give --no-quoting"


class SplitRow(NamedTuple):
    number: int
    cells: list[str]
    fault: str | None = None


def split_rows(path: Path, text: Iterable[str], dialect: dict[str, Any]) -> Iterator[SplitRow]:
    """Raises LogitgateError where a row's end is unclear, since any row after it may be made up."""
    lines, unclosed = _Lines(text), None
    for number in count(1):
        if (row := _next_row(number, lines, dialect)) is None:
            return
        if unclosed and any(map(_has_odd_quotes, lines.taken)):
            raise LogitgateError(
                f"{path}: row {unclosed} has a quotation mark that is not closed or not doubled, "
                f"so it is unclear where that row ends. Mend it. {_NO_QUOTING}"
            )
        if row.fault and _has_odd_quotes(lines.taken[0]):
            unclosed = number
        if "quoting" not in dialect and _could_be_rows(lines.taken, dialect["delimiter"]):
            raise LogitgateError(
                f"{path}: row {number} could be one row or {len(lines.taken)}. Say with --quoting "
                "or --no-quoting whether quotation marks enclose cells"
            )
        yield row


def _next_row(number: int, lines: "_Lines", dialect: dict[str, Any]) -> SplitRow | None:
    lines.taken.clear()
    try:
        cells = next(csv.reader(lines, strict=True, **dialect), None)
    except csv.Error as error:  # an open quote would swallow the rows after it
        lines.give_back_all_but_first()
        fault = f"A quotation mark is not closed, or is not doubled within its cell ({error})."
        cells = lines.taken[0].rstrip("\r\n").split(dialect["delimiter"])
        return SplitRow(number, cells, f"{fault} {_NO_QUOTING}.")
    return None if cells is None else SplitRow(number, cells)


def _has_odd_quotes(line: str) -> bool:
    return line.count('"') % 2 == 1


def _could_be_rows(lines: list[str], delimiter: str) -> bool:
    """Many programs write TSV with no quoting, and a text seldom has a tab on every line."""
    tabs = {line.count("\t") for line in lines}
    return delimiter == "\t" and len(lines) > 1 and len(tabs) == 1 and tabs != {0}


class _Lines:
    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = iter(lines)
        self._returned: deque[str] = deque()
        self.taken: list[str] = []

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        self.taken.append(self._returned.popleft() if self._returned else next(self._lines))
        return self.taken[-1]

    def give_back_all_but_first(self) -> None:
        self._returned.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]
