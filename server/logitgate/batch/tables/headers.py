"""Finds a table's header: the first row that has every column that the prompt names."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from logitgate.batch.tables.base import Record, folded, matches
from logitgate.errors import LogitgateError

_ROWS_SEARCHED = 100

NumberedTexts = tuple[int, list[str]]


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
