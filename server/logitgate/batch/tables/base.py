"""What all kinds of table have in common, and how the row with their header is found."""

import codecs
import json
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from io import RawIOBase
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TextIO

from logitgate.errors import LogitgateError

_BETWEEN_WORDS = re.compile(r'[\s_"\ufeff\u200b-]+')
_ROWS_SEARCHED = 100
NumberedTexts = tuple[int, list[str]]


class Record(NamedTuple):
    number: int
    """As a spreadsheet counts rows, or an editor the lines of JSON."""
    original: Any
    """What the table needs to write the row again."""
    texts: Mapping[str, str] = {}
    """Of the columns that were asked for."""
    fault: str | None = None


class OptionalColumn(str):
    """The name of a column that a line of JSON may lack, and whose bad cell fails no row."""


class ReadOptions(NamedTuple):
    """What settles an ambiguous file."""

    encoding: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    quoting: bool | None = None


WriteRow = Callable[[Record, Sequence[str | None]], None]
"""Each added cell is JSON text, which keeps both its type and its digits. None is no cell."""


class Table(Protocol):
    """Its constructor reads the whole file once, and raises LogitgateError for a bad one."""

    takes: Collection[str]
    """Which of the ReadOptions."""
    total: int
    names: Collection[str]
    """Of its own columns."""
    longest_cell: float = math.inf
    """The most characters that it can write in one."""

    def __init__(self, path: Path, wanted: Sequence[str], options: ReadOptions) -> None: ...

    def records(self) -> Iterator[Record]: ...

    def writing(
        self, output: RawIOBase, added: Sequence[str]
    ) -> AbstractContextManager[WriteRow]: ...


def text_writer(output: RawIOBase, encoding: str = "utf-8") -> codecs.StreamWriter:
    """It holds nothing back. A lone surrogate gets the escape that JSON has for it."""
    return codecs.getwriter(encoding)(output, "backslashreplace")


def folded(name: str) -> str:
    """`Order ID` and `order_id` are the same name."""
    return _BETWEEN_WORDS.sub("", unicodedata.normalize("NFKC", name)).casefold()


def matches(wanted: str, names: Sequence[str]) -> list[int]:
    """The places of the names that are just that one, or else of those that fold to it."""
    exact = [place for place, name in enumerate(names) if name == wanted]
    return exact or [place for place, name in enumerate(names) if folded(name) == folded(wanted)]


def count_records(path: Path, records: Iterable[Record]) -> int:
    """Raises LogitgateError if none is sound, since the fault is then the whole file's."""
    total, first, has_sound = 0, None, False
    for record in records:
        total, first, has_sound = total + 1, first or record, has_sound or not record.fault
    if first is None:
        raise LogitgateError(f"{path} has no rows of data")
    if not has_sound:
        raise LogitgateError(f"{path} has no row to use. Row {first.number}: {first.fault}")
    return total


def encoding_of(path: Path, options: ReadOptions) -> str:
    with path.open("rb") as file:
        return options.encoding or json.detect_encoding(file.read(4))


@contextmanager
def reading_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.start + 20]
        raise LogitgateError(
            f"{path} is not {error.encoding} text, near {near!r}. Save it as UTF-8, or name its "
            "encoding. Excel's in Western Europe and the Americas is --encoding cp1252"
        ) from error
    except UnicodeError as error:
        raise LogitgateError(f"{path} is not {encoding} text: {error}") from error


class MissingHeaderError(LogitgateError):
    pass


class Header(NamedTuple):
    number: int
    names: list[str]
    places: dict[str, int]
    """Of the wanted columns."""

    def record(self, number: int, original: object, texts: Sequence[str]) -> Record:
        if len(self.names) > 1 and _filled(texts) == _filled(self.names):
            return Record(number, original, fault="It repeats the header.")
        wanted = {name: texts[at] if at < len(texts) else "" for name, at in self.places.items()}
        return Record(number, original, wanted)


def find_header(
    where: str, rows: Iterable[NumberedTexts], wanted: Sequence[str], header_row: int | None
) -> Header:
    """Raises LogitgateError."""
    eligible = (row for row in rows if header_row in (None, row[0]) and _filled(row[1]))
    top = list(islice(eligible, 1 if header_row else _ROWS_SEARCHED))
    fitting = [row for row in top if all(matches(name, row[1]) for name in wanted)]
    if not fitting:
        raise MissingHeaderError(_missing(where, top, wanted))
    number, names = fitting[0]
    if rival := _rival(top, fitting):
        message = (
            f"{where}: row {min(number, rival)} or row {max(number, rival)} could be the header"
        )
        raise LogitgateError(f"{message}. Say which with --header-row")
    for name in wanted:
        if len(places := matches(name, names)) > 1:
            message = f"columns {places[0] + 1} and {places[1] + 1} are both named {name!r}"
            raise LogitgateError(f"{where}: {message}. Rename one of them")
    return Header(number, names, {name: matches(name, names)[0] for name in wanted})


def _rival(top: list[NumberedTexts], fitting: list[NumberedTexts]) -> int | None:
    """The first fitting row may be data that happens to hold the names, or else a title."""
    (number, names), *later = fitting
    width, place = len(_filled(names)), top.index(fitting[0])
    adjoining = (row for at, row in enumerate(top[:place]) if number - row[0] == place - at)
    above = [other for other, texts in adjoining if len(_filled(texts)) >= width > 1]
    below = [other for other, texts in later if len(_filled(texts)) > width]
    return next(iter(above + below), None)


def _filled(texts: Sequence[str]) -> list[str]:
    return [folded(text) for text in texts if text.strip()]


def _missing(where: str, top: Sequence[NumberedTexts], wanted: Sequence[str]) -> str:
    if not top:
        return f"{where} has no header"

    def likeness(row: NumberedTexts) -> tuple[int, int]:
        return sum(bool(matches(name, row[1])) for name in wanted), len(_filled(row[1]))

    likeliest = max(top, key=likeness)
    lacking = next(name for name in wanted if not matches(name, likeliest[1]))
    shown = (
        f"Row {number} has {', '.join(f'{name!r:.80}' for name in names[:30])}"
        for number, names in dict([top[0], likeliest]).items()
    )
    return ". ".join([f"{where} has no column {lacking!r}", *shown])
