"""CSV and TSV, divided so that a malformed row costs no other."""

import csv
import json
import re
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from io import RawIOBase
from itertools import count
from pathlib import Path
from typing import Any, TextIO

import clevercsv

from logitgate.batch.tables.base import (
    Header,
    MissingHeaderError,
    ReadOptions,
    Record,
    Table,
    WriteRow,
    count_records,
    encoding_of,
    find_header,
    reading_text,
    text_writer,
)
from logitgate.errors import LogitgateError

_NO_QUOTING = "If the file does not quote its cells, give --no-quoting"
_DELIMITERS = [",", ";", "\t", "|"]
_SAMPLE_CHARS = 32 << 10
_LONGEST_CELL = 4 << 20
_NO_DELIMITER = "\x1f"
_FORMULA_SIGNS = ("=", "+", "-", "@")
_CELL_STARTS = ",;\t\r\n"
_BEFORE_FORMULA = r'(?:"*(?=[-+@])|[ \t"]*(?==))'
"""A spreadsheet drops quotation marks at a cell's start, and may trim the spaces before a `=`."""


def split_rows(path: Path, text: TextIO, dialect: dict[str, Any]) -> Iterator[Record]:
    """Raises LogitgateError where a row's end is unclear, since any row after it may be made up."""
    returned, unclosed = deque[str](), None
    for number in count(1):
        taken: list[str] = []
        reader = csv.reader(_lines(text, returned, taken), strict=True, **dialect)
        try:
            row = Record(number, next(reader))
        except StopIteration:
            return
        except csv.Error as error:  # an open quote would swallow the rows after it
            returned.extendleft(reversed(taken[1:]))
            del taken[1:]
            fault = f"A quotation mark is not closed, or is not doubled within its cell ({error})."
            cells = taken[0].rstrip("\r\n").split(dialect["delimiter"])
            row = Record(number, cells, fault=f"{fault} {_NO_QUOTING}.")
        if unclosed and any(map(_has_odd_quotes, taken)):
            raise LogitgateError(
                f"{path}: row {unclosed} has a quotation mark that is not closed or not doubled, "
                f"so it is unclear where that row ends. Mend it. {_NO_QUOTING}"
            )
        if row.fault and _has_odd_quotes(taken[0]):
            unclosed = number
        if "quoting" not in dialect and _could_be_rows(taken, dialect["delimiter"]):
            raise LogitgateError(
                f"{path}: row {number} could be one row or {len(taken)}. Say with --quoting "
                "or --no-quoting whether quotation marks enclose cells"
            )
        yield row


def _lines(text: TextIO, returned: deque[str], taken: list[str]) -> Iterator[str]:
    while line := returned.popleft() if returned else text.readline():
        taken.append(line)
        yield line


def _has_odd_quotes(line: str) -> bool:
    return line.count('"') % 2 == 1


def _could_be_rows(lines: list[str], delimiter: str) -> bool:
    """Many programs write TSV with no quoting, and a text seldom has a tab on every line."""
    tabs = {line.count("\t") for line in lines}
    return delimiter == "\t" and len(lines) > 1 and len(tabs) == 1 and tabs != {0}


class DelimitedTable(Table):
    takes = ("encoding", "delimiter", "quoting", "header_row")

    def __init__(self, path: Path, wanted: Sequence[str], options: ReadOptions) -> None:
        csv.field_size_limit(_LONGEST_CELL)
        self._path, self._encoding = path, encoding_of(path, options)
        known = options.delimiter or ("\t" if path.suffix.lower() == ".tsv" else None)
        self._delimiter = known or self._detect_delimiter()
        self._dialect: dict[str, Any] = {"delimiter": self._delimiter}
        if options.quoting is not None:
            self._dialect["quoting"] = csv.QUOTE_MINIMAL if options.quoting else csv.QUOTE_NONE
        names = self._find_header(wanted, options).names
        if len(names) == 1:  # a spreadsheet that divides at semicolons leaves commas unquoted
            self._dialect["delimiter"], self._delimiter = _NO_DELIMITER, known or ","
        elif all(name.startswith(" ") for name in names[1:]):
            self._dialect["skipinitialspace"] = True
        self._header = self._find_header(wanted, options)
        self.names: list[str] = self._header.names
        self.total = count_records(path, self.records())

    def records(self) -> Iterator[Record]:
        for number, cells, _, fault in self._rows():
            if number > self._header.number and (fault or any(map(str.strip, cells))):
                fault = fault or self._miscount(cells)
                sound = self._header.record(number, cells, cells)
                yield Record(number, cells, fault=fault) if fault else sound

    @contextmanager
    def writing(self, output: RawIOBase, added: Sequence[str]) -> Iterator[WriteRow]:
        # A code page lacks most of what a model can write, and Excel needs the mark for UTF-8.
        is_kept = self._encoding in ("utf-8", "utf-16", "utf-32")
        encoding = self._encoding if is_kept else "utf-8-sig"
        writer = csv.writer(text_writer(output, encoding), delimiter=self._delimiter)
        writer.writerow([*self.names, *(_defused(name, self._delimiter) for name in added)])
        yield lambda record, cells: writer.writerow(
            [*self._fitted(record.original), *(_as_text(c, self._delimiter) for c in cells)]
        )

    def _detect_delimiter(self) -> str:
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

    def _rows(self) -> Generator[Record]:
        with reading_text(self._path, self._encoding) as file:
            yield from split_rows(self._path, file, self._dialect)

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


def _as_text(cell: str | None, delimiter: str) -> str:
    if cell is None or cell == "null":
        return ""
    is_text = cell.startswith('"')
    return _defused(json.loads(cell), delimiter) if is_text else _defused_within(cell, delimiter)


def _defused(text: str, delimiter: str) -> str:
    """CSV cannot say that a cell is text, and a spreadsheet would run this one."""
    return "'" * text.lstrip().startswith(_FORMULA_SIGNS) + _defused_within(text, delimiter)


def _defused_within(text: str, delimiter: str) -> str:
    """A spreadsheet that is set up for another delimiter does not see the cell's quotation marks.

    So it starts a cell at that delimiter, and a row at a line break.
    """
    starts = _CELL_STARTS.replace(delimiter, "")
    return re.sub(f"[{starts}]{_BEFORE_FORMULA}", r"\g<0>'", text)
