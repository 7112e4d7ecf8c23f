"""CSV and TSV."""

import csv
import json
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import clevercsv

from logitgate.batch.tables.base import (
    ReadOptions,
    Record,
    WriteRow,
    count_records,
    encoding_of,
    reading_text,
)
from logitgate.batch.tables.headers import Header, MissingHeaderError, find_header

_DELIMITERS = [",", ";", "\t", "|"]
_SAMPLE_CHARS = 32 << 10
_LONGEST_CELL = 4 << 20
_NO_DELIMITER = "\x1f"
_FORMULA_SIGNS = ("=", "+", "-", "@")


class DelimitedTable:
    def __init__(self, path: Path, wanted: Sequence[str], options: ReadOptions) -> None:
        csv.field_size_limit(_LONGEST_CELL)
        self._path, self._encoding = path, encoding_of(path, options)
        self._delimiter = options.delimiter or self._detect_delimiter()
        self._dialect: dict[str, Any] = {"delimiter": self._delimiter}
        names = self._find_header(wanted, options).names
        if len(names) == 1:  # a spreadsheet that divides at semicolons leaves commas unquoted
            self._dialect["delimiter"] = _NO_DELIMITER
        elif all(name.startswith(" ") for name in names[1:]):
            self._dialect["skipinitialspace"] = True
        self._header = self._find_header(wanted, options)
        self.names = self._header.names
        self.total = count_records(path, self.records())

    def records(self) -> Iterator[Record]:
        for number, cells, fault in self._rows():
            if number > self._header.number and (fault or any(map(str.strip, cells))):
                fault = fault or self._miscount(cells)
                sound = self._header.record(number, cells, cells)
                yield Record(number, cells, fault=fault) if fault else sound

    @contextmanager
    def writing(self, path: Path, added: Sequence[str]) -> Iterator[WriteRow]:
        # A code page lacks most of what a model can write, and Excel needs the mark for UTF-8.
        is_kept = self._encoding in ("utf-8", "utf-16", "utf-32")
        encoding = self._encoding if is_kept else "utf-8-sig"
        with path.open("w", 1, encoding, "backslashreplace", newline="") as file:
            writer = csv.writer(file, delimiter=self._delimiter)
            writer.writerow([*self.names, *map(_defused, added)])
            yield lambda record, cells: writer.writerow(
                [*self._fitted(record.original), *map(_as_text, cells)]
            )

    def _detect_delimiter(self) -> str:
        if self._path.suffix.lower() == ".tsv":
            return "\t"
        with reading_text(self._path, self._encoding) as file:
            sample = file.read(_SAMPLE_CHARS).replace("\0", "")  # CleverCSV takes no NUL
        dialect = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
        return (dialect and dialect.delimiter) or ","

    def _find_header(self, wanted: Sequence[str], options: ReadOptions) -> Header:
        try:
            with closing(self._rows()) as rows:
                numbered = (row[:2] for row in rows)
                return find_header(str(self._path), numbered, wanted, options.header_row)
        except MissingHeaderError as error:
            hint = f"If its cells are not divided by {self._delimiter!r}, give --delimiter"
            raise MissingHeaderError(f"{error}. {hint}") from None

    def _rows(self) -> Generator[tuple[int, list[str], str | None]]:
        with reading_text(self._path, self._encoding) as file:
            lines = _Lines(file)
            for number in count(1):
                lines.taken.clear()
                try:
                    if (
                        cells := next(csv.reader(lines, strict=True, **self._dialect), None)
                    ) is None:
                        return
                except csv.Error as error:  # an open quote would swallow the rows after it
                    first = lines.give_back_all_but_first().rstrip("\r\n")
                    yield number, first.split(self._dialect["delimiter"]), _malformed(error)
                else:
                    yield number, cells, None

    def _miscount(self, cells: list[str]) -> str | None:
        """With a cell too many or too few, any cell may be in the wrong column."""
        named = max(place for place, name in enumerate(self.names, 1) if name.strip())
        if named <= len(cells) <= len(self.names):
            return None
        return f"The header has {len(self.names)} cells, and this row has {len(cells)}."

    def _fitted(self, cells: list[str]) -> list[str]:
        """A bad row's surplus goes in its last column."""
        last = len(self.names) - 1
        return [*(cells + [""] * last)[:last], self._delimiter.join(cells[last:])]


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

    def give_back_all_but_first(self) -> str:
        self._returned.extendleft(reversed(self.taken[1:]))
        return self.taken[0]


def _malformed(error: csv.Error) -> str:
    return f"A quotation mark is not closed, or is not doubled within its cell ({error})."


def _as_text(cell: str | None) -> str:
    if cell is None or cell == "null":
        return ""
    return _defused(json.loads(cell)) if cell.startswith('"') else cell


def _defused(text: str) -> str:
    """CSV cannot say that a cell is text, and a spreadsheet would run this one."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) else text
