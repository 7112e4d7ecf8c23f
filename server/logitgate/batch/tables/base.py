"""What all kinds of table have in common."""

import codecs
import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TextIO

from logitgate.errors import LogitgateError

_BETWEEN_WORDS = re.compile(r'[\s_"\ufeff\u200b-]+')


class Record(NamedTuple):
    number: int
    """As a spreadsheet counts rows, or an editor the lines of JSON."""
    original: Any
    """What the table needs to write the row again."""
    texts: Mapping[str, str] = {}
    """Of the columns that were asked for."""
    fault: str | None = None


class OptionalColumn(str):
    """The name of a column that a line of JSON may lack."""


class ReadOptions(NamedTuple):
    """What settles an ambiguous file."""

    encoding: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    quoting: bool | None = None


WriteBytes = Callable[[bytes], object]
WriteRow = Callable[[Record, Sequence[str | None]], None]
"""Each added cell is JSON text, which keeps both its type and its digits. None is no cell."""


class Table(Protocol):
    """Its constructor reads the whole file once, and raises LogitgateError for a bad one."""

    total: int
    longest_cell: float
    """The most characters that it can write in one."""

    @property
    def names(self) -> Collection[str]:
        """Of its own columns."""

    def records(self) -> Iterator[Record]: ...

    def writing(
        self, output: WriteBytes, added: Sequence[str]
    ) -> AbstractContextManager[WriteRow]: ...


class TextOutput:
    """It holds nothing back. A lone surrogate gets the escape that JSON has for it."""

    def __init__(self, output: WriteBytes, encoding: str = "utf-8") -> None:
        self._output = output
        self._encoder = codecs.getincrementalencoder(encoding)("backslashreplace")

    def write(self, text: str) -> None:
        self._output(self._encoder.encode(text))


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
