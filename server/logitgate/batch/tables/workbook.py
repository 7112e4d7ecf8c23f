"""Excel's xlsx."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, time
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.escape import unescape

from logitgate.batch.tables.base import ReadOptions, Record, WriteRow, count_records
from logitgate.batch.tables.headers import Header, MissingHeaderError, find_header
from logitgate.batch.tables.sheets import Sheets
from logitgate.errors import LogitgateError

_NO_XML = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_LITERAL_IN_FORMAT = re.compile(r'\\.|"[^"]*"')
_EXACT_NUMBER = re.compile(r"-?(\d\.?){1,15}")
"""Excel keeps 15 digits."""


class WorkbookTable:
    """Formulas are read as the values that were saved with them."""

    longest_cell: float = 32_767

    def __init__(self, path: Path, wanted: Sequence[str], options: ReadOptions) -> None:
        self._path, self._sheets = path, Sheets(path)
        self._title, self._header = self._find_sheet(wanted, options)
        self.names = self._header.names
        self._width = len(self.names)
        self.total = count_records(path, self._surveyed())

    def records(self) -> Iterator[Record]:
        for number, cells in self._sheets.rows(self._title):
            texts = list(map(_text_of, cells))
            if number > self._header.number and any(map(str.strip, texts)):
                yield self._record(number, cells, texts)

    @contextmanager
    def writing(self, path: Path, added: Sequence[str]) -> Iterator[WriteRow]:
        book = Workbook(write_only=True)
        sheet = book.create_sheet(self._title)

        def append(own: list[Any], more: list[Any]) -> None:
            sheet.append([*(own + [None] * self._width)[: self._width], *more])

        def write(record: Record, cells: Sequence[str | None]) -> None:
            own = [_copy(sheet, cell) for cell in record.original]
            append(own, [_cell(sheet, _value_of(cell)) for cell in cells])

        append(*([_cell(sheet, name or None) for name in names] for names in (self.names, added)))
        with path.open("wb") as file:
            try:
                yield write
            finally:
                book.save(file)

    def _find_sheet(self, wanted: Sequence[str], options: ReadOptions) -> tuple[str, Header]:
        titles = self._sheets.visible
        if options.sheet and options.sheet not in self._sheets.titles:
            raise LogitgateError(f"{self._path} has no sheet {options.sheet!r}, but has {titles}")
        found, misses = {}, []
        for title in [options.sheet] if options.sheet else titles:
            rows = ((n, list(map(_text_of, cells))) for n, cells in self._sheets.rows(title))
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
        self._check_formulas()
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

    def _record(self, number: int, cells: Sequence[Any], texts: list[str]) -> Record:
        for name, place in self._header.places.items():
            if place < len(cells) and cells[place].data_type == "e":
                return Record(number, cells, fault=f"Its {name!r} is the error {texts[place]!r}.")
        return self._header.record(number, cells, texts)


def _text_of(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() if re.fullmatch("0+", cell.number_format or ""):
            return str(value).zfill(len(cell.number_format))
        case int() | float() if "%" in _LITERAL_IN_FORMAT.sub("", cell.number_format or ""):
            return f"{100 * value:.15g}%"
        case float():
            return f"{value:.15g}"
        case datetime() if value.time() == time():
            return str(value.date())
    return unescape(str(value))


def _value_of(cell: str | None) -> Any:
    """Lists, objects and numbers that a spreadsheet would round stay JSON text."""
    if cell is None:
        return None
    is_simple = cell.startswith(('"', "true", "false", "null")) or _EXACT_NUMBER.fullmatch(cell)
    return json.loads(cell) if is_simple else cell


def _copy(sheet: Any, cell: Any) -> Any:
    if cell.value is None or cell.data_type == "e":
        return cell.value
    copy = _cell(sheet, unescape(cell.value) if isinstance(cell.value, str) else cell.value)
    copy.number_format = cell.number_format
    return copy


def _cell(sheet: Any, value: Any) -> Any:
    if not isinstance(value, str):
        return WriteOnlyCell(sheet, value)
    cell = WriteOnlyCell(sheet, _NO_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", value))
    cell.data_type = "s"  # openpyxl takes "=A1" for a formula, and "#N/A" for an error
    return cell
