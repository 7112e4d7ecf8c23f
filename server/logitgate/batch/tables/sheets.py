"""Reads a workbook's rows without keeping them, which takes some of openpyxl's inner parts.

Its own read-only mode holds every text of the workbook, and an entry for every row that it passed.
"""

import sqlite3
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from openpyxl.cell.read_only import EMPTY_CELL, ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import range_boundaries
from openpyxl.worksheet._reader import FORMULA_TAG, ROW_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from logitgate.errors import LogitgateError

_MERGE_TAG = f"{{{SHEET_MAIN_NS}}}mergeCell"


class Area(NamedTuple):
    """Counted from 1, with both ends."""

    left: int
    top: int
    right: int
    bottom: int


class Sheets:
    """Raises LogitgateError. Texts keep their escapes, such as `_x000D_`.

    A date stays the number that it is stored as, since not every such number is a date in Python.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._blaming(), warnings.catch_warnings(action="ignore"):  # of styles that it drops
            self._reader: Any = _Reader(path, read_only=True)
            self._reader.read()
            self._has_placeholders = self._asks_for_calculation()
        self._book: Any = self._reader.wb
        self.epoch = self._book.epoch
        self.titles = [sheet.title for sheet in self._book.worksheets]
        self.visible = [name for name in self.titles if self._book[name].sheet_state == "visible"]

    def rows(self, title: str) -> Iterator[tuple[int, list[Any]]]:
        """With their numbers. A formula gives its saved value, or with none a cell of type `f`."""
        sheet, last = self._book[title], 0
        with self._blaming(), sheet._get_source() as source:
            parser = WorkSheetParser(source, self._reader.shared_strings, data_only=True)
            for row in _elements(source, ROW_TAG):
                number, parsed = parser.parse_row(row)
                parser.row_dimensions.clear()
                if number <= last:
                    raise ValueError(f"row {number} comes after row {last}")
                cells = [self._cell(sheet, *pair) for pair in zip(row, parsed, strict=True)]
                yield (last := number), _placed(cells)

    def merged_areas(self, title: str) -> list[Area]:
        """A file lists them after its rows, so they take a pass of their own."""
        with self._blaming(), self._book[title]._get_source() as source:
            found = (each for each in _elements(source, ROW_TAG, _MERGE_TAG) if each.tag != ROW_TAG)
            bounds: Iterator[Any] = (range_boundaries(each.get("ref")) for each in found)
            return [Area(*each) for each in bounds if all(each)]

    def _cell(self, sheet: Any, element: Any, fields: Any) -> ReadOnlyCell:
        is_blank = fields["value"] is None or (self._has_placeholders and _is_zero(element))
        if is_blank and element.get("t", "n") == "n" and element.find(FORMULA_TAG) is not None:
            fields |= {"value": None, "data_type": "f"}
        return ReadOnlyCell(sheet, **fields)

    def _asks_for_calculation(self) -> bool:
        """XlsxWriter does, and saves a 0 in the place of each formula's value."""
        with self._reader.archive.open(self._reader.parser.workbook_part_name) as source:
            settings = _elements(source, f"{{{SHEET_MAIN_NS}}}calcPr")
            return any(each.get("fullCalcOnLoad") in ("1", "true") for each in settings)

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            message = f"cannot keep the texts of {self._path} in a temporary file: {error}"
            raise LogitgateError(message) from error
        except Exception as error:  # openpyxl passes on whatever zipfile or its XML parser raises
            message = f"{self._path} is no xlsx workbook, or is damaged or locked: {error}"
            raise LogitgateError(message) from error


class _Reader(ExcelReader):
    package: Any
    shared_strings: Any

    def read_strings(self) -> None:
        if part := self.package.find(SHARED_STRINGS):
            with self.archive.open(part.PartName.removeprefix("/")) as source:
                items = _elements(source, f"{{{SHEET_MAIN_NS}}}si")
                self.shared_strings = _Texts(map(_content_of, items))


class _Texts:
    """A list in a temporary file, which SQLite removes even after a kill."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._database = sqlite3.connect("")
        with self._database:
            self._database.execute("CREATE TABLE texts (place INTEGER PRIMARY KEY, text TEXT)")
            self._database.executemany("INSERT INTO texts VALUES (?, ?)", enumerate(texts))

    def __getitem__(self, place: int) -> str:
        for [text] in self._database.execute("SELECT text FROM texts WHERE place = ?", [place]):
            return str(text)
        raise IndexError(f"it has no text number {place}")


def _elements(source: IO[bytes], *tags: str) -> Iterator[Any]:
    """Each leaves the tree once it is read."""
    ancestors = []
    for event, element in iterparse(source, ("start", "end")):
        if event == "start":
            ancestors.append(element)
        elif ancestors.pop().tag in tags:
            yield element
            ancestors[-1].remove(element)


def _content_of(item: Any) -> str:
    text: Any = Text.from_tree(item)
    return str(text.content)


def _is_zero(cell: Any) -> bool:
    return bool(cell.findtext(f"{{{SHEET_MAIN_NS}}}v") == "0")


def _placed(cells: list[ReadOnlyCell]) -> list[Any]:
    """A file leaves out the empty ones."""
    by_column = {cell.column: cell for cell in cells}
    return [by_column.get(column + 1, EMPTY_CELL) for column in range(max(by_column, default=0))]
