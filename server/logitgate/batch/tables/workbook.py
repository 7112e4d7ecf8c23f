"""Excel's xlsx.

`Sheets` reads a workbook's rows without keeping them, which takes some of openpyxl's inner parts.
openpyxl's read-only mode holds every text of the workbook, and an entry for every row it passed.
"""

import json
import re
import shutil
import sqlite3
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import RawIOBase
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.read_only import EMPTY_CELL, ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, ROW_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from logitgate.batch.tables.base import (
    Header,
    MissingHeaderError,
    OptionalColumn,
    ReadOptions,
    Record,
    Table,
    WriteRow,
    count_records,
    find_header,
)
from logitgate.batch.tables.number_formats import spell_date, spell_number
from logitgate.errors import LogitgateError

_MERGE_TAG = f"{{{SHEET_MAIN_NS}}}mergeCell"
_NO_XML = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_LONGEST_CELL = 32_767
_EXACT_NUMBER = re.compile(r"-?(\d\.?){1,15}")
"""Excel keeps 15 digits."""
Area = tuple[int, int, int, int]
"""Left, top, right and bottom. Counted from 1, with both ends."""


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
            return list(filter(all, bounds))

    def _cell(self, sheet: Any, element: Any, fields: Any) -> ReadOnlyCell:
        is_placeholder = self._has_placeholders and element.findtext(VALUE_TAG) == "0"
        is_blank = fields["value"] is None or is_placeholder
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
                texts: Iterator[Any] = map(Text.from_tree, items)
                self.shared_strings = _Texts(text.content for text in texts)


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


def _placed(cells: list[ReadOnlyCell]) -> list[Any]:
    """A file leaves out the empty ones."""
    by_column = {cell.column: cell for cell in cells}
    return [by_column.get(column + 1, EMPTY_CELL) for column in range(max(by_column, default=0))]


class WorkbookTable(Table):
    """Formulas are read as the values that were saved with them."""

    takes = ("sheet", "header_row")
    longest_cell = _LONGEST_CELL

    def __init__(self, path: Path, wanted: Sequence[str], options: ReadOptions) -> None:
        self._path, self._sheets = path, Sheets(path)
        self._title, self._header = self._find_sheet(wanted, options)
        self.names: list[str] = self._header.names
        self._width = len(self.names)
        self._merges = _merges_by_row(self._sheets.merged_areas(self._title), self._header)
        self._check_formulas()
        self.total = count_records(path, self._surveyed())

    def records(self) -> Iterator[Record]:
        """Gives a merged cell's value to the empty cells that it covers, as the rows pass."""
        covering: list[tuple[int, int, Any]] = []
        for number, cells in self._sheets.rows(self._title):
            if number > self._header.number and any(self._text_of(c).strip() for c in cells):
                for places, bottom in self._merges.get(number, ()):
                    if places[0] < len(cells):
                        covering += [(place, bottom, cells[places[0]]) for place in places]
                covering = [each for each in covering if each[1] >= number]
                for place, _, first in covering:
                    cells += [EMPTY_CELL] * (place + 1 - len(cells))
                    cells[place] = first if cells[place].value is None else cells[place]
                yield self._record(number, cells)

    @contextmanager
    def writing(self, output: RawIOBase, added: Sequence[str]) -> Iterator[WriteRow]:
        book = Workbook(write_only=True)
        book.epoch = self._sheets.epoch
        sheet = book.create_sheet(self._title)

        def append(own: list[Any], more: list[Any]) -> None:
            sheet.append([*(own + [None] * self._width)[: self._width], *more])

        def write(record: Record, cells: Sequence[str | None]) -> None:
            own = [_copy(sheet, cell) for cell in record.original]
            append(own, [_cell(sheet, _value_of(cell)) for cell in cells])

        append(*([_cell(sheet, name or None) for name in names] for names in (self.names, added)))
        try:
            yield write
        finally:
            _save(book, output)

    def _find_sheet(self, wanted: Sequence[str], options: ReadOptions) -> tuple[str, Header]:
        titles = self._sheets.visible
        if options.sheet and options.sheet not in self._sheets.titles:
            raise LogitgateError(f"{self._path} has no sheet {options.sheet!r}, but has {titles}")
        found, misses = {}, []
        for title in [options.sheet] if options.sheet else titles:
            rows = ((n, self._texts_of(cells)) for n, cells in self._sheets.rows(title))
            try:
                where = f"sheet {title!r} of {self._path}"
                found[title] = find_header(where, rows, wanted, options.header_row)
            except MissingHeaderError as error:
                misses.append(str(error))
        if len(found) > 1:
            message = f"the sheets {list(found)} all have the prompt's columns"
            raise LogitgateError(f"{self._path}: {message}. Pick one with --sheet")
        if not found:
            raise LogitgateError("; ".join(misses) or f"{self._path} has no visible sheet")
        return found.popitem()

    def _surveyed(self) -> Iterator[Record]:
        """Cells to the right of the header are kept too."""
        for record in self.records():
            filled = [at for at, cell in enumerate(record.original, 1) if cell.value is not None]
            self._width = max(self._width, filled[-1])
            yield record

    def _check_formulas(self) -> None:
        """A program that writes formulas does not work them out, so they would read as empty."""
        for _, cells in self._sheets.rows(self._title):
            for formula in (cell for cell in cells if cell.data_type == "f"):
                raise LogitgateError(
                    f"{self._path}: the formula in {formula.coordinate} was saved without its "
                    "value. Recalculate the file in a spreadsheet program and save it again"
                )

    def _record(self, number: int, cells: Sequence[Any]) -> Record:
        texts = self._texts_of(cells)
        for name, place in self._header.places.items():
            if place < len(cells) and cells[place].data_type == "e":
                if not isinstance(name, OptionalColumn):
                    fault = f"Its {name!r} is the error {texts[place]!r}."
                    return Record(number, cells, fault=fault)
                texts[place] = ""
        return self._header.record(number, cells, texts)

    def _texts_of(self, cells: Sequence[Any]) -> list[str]:
        return list(map(self._text_of, cells))

    def _text_of(self, cell: Any) -> str:
        match value := cell.value:
            case None:
                return ""
            case str():
                return unescape(value)
            case bool():
                return str(value).upper()
            case int() | float():
                return spell_number(value, cell.number_format or "", self._sheets.epoch)
        return spell_date(value)


def _merges_by_row(areas: Iterable[Area], header: Header) -> dict[int, list[tuple[range, int]]]:
    """For those that start in a row: the places that they cover, and their last rows."""
    named = [column for column, name in enumerate(header.names, 1) if name.strip()]
    merges = defaultdict(list)
    for left, top, right, bottom in areas:
        is_heading = left <= named[0] and named[-1] <= right  # of the rows below it
        last = left if is_heading else min(right, named[-1])
        merges[top].append((range(left - 1, max(last, left)), bottom))
    return merges


def _save(book: Workbook, output: RawIOBase) -> None:
    """A zip file is not written from start to end, and the output only appends."""
    with TemporaryFile() as file:
        book.save(file)
        file.seek(0)
        shutil.copyfileobj(file, output)


def _value_of(cell: str | None) -> Any:
    """Lists, objects and numbers that a spreadsheet would round stay JSON text."""
    if cell is None:
        return None
    is_simple = cell.startswith(('"', "true", "false", "null")) or _EXACT_NUMBER.fullmatch(cell)
    value = json.loads(cell) if is_simple else cell
    # Only an error or a review can be too long here, since such an answer fails its row.
    return value[:_LONGEST_CELL] if isinstance(value, str) else value


def _copy(sheet: Any, cell: Any) -> Any:
    if cell.value is None:
        return None
    if cell.data_type in ("n", "e"):
        copy = _verbatim(sheet, str(cell.value), cell.data_type)
    else:
        copy = _cell(sheet, unescape(cell.value) if isinstance(cell.value, str) else cell.value)
    copy.number_format = cell.number_format
    return copy


def _cell(sheet: Any, value: Any) -> Any:
    if not isinstance(value, str):
        return WriteOnlyCell(sheet, value)
    return _verbatim(sheet, _NO_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", value), "s")


def _verbatim(sheet: Any, stored: str, data_type: str) -> Any:
    """openpyxl would take "=A1" for a formula, round numbers, and cut a text with its escapes."""
    cell: Any = WriteOnlyCell(sheet)
    cell._value, cell.data_type = stored, data_type
    return cell
