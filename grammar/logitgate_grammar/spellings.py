"""What a text says as a number, a date or a code, and the other ways to spell that.

Readings are strict. A wrong one would be a wrong answer that nothing reports.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from string import ascii_letters
from typing import NamedTuple

from dateutil import parser

Units = list[tuple[str, ...]]
"""A family of texts: one alternative from each unit, in order. Earlier ones are closer."""

_DIGITS = r"\d+(?:[.,'’]\d+|[ \xa0\u202f]\d{3}\b)*|[.,]\d+"
NUMERALS = re.compile(_DIGITS, re.ASCII)
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪฿]|[A-Z]{2,3}|Rs\.?|#)"
_AMOUNT = re.compile(
    rf"(?P<sign>[-−+]?)(?:{_CURRENCY} ?(?P<late_sign>(?<![A-Z])-)?)?(?P<digits>{_DIGITS})"
    r"(?P<exponent>[eE][-+]?[0-9]{1,3})?\.? ?(?P<unit>[^\d\s/:=-]*)",
    re.ASCII,
)
_MAGNITUDES = re.compile(
    r"[kmb]|[mb]n|mio|mrd|(hundred|thousand|dozen|lakh|crore|[a-z]+illi[oó]n|milliard)\w*|[百千万萬億亿½¼¾]",
    re.IGNORECASE,
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([^\d])(?:\d{2,3}\1)*\d{3})")
_ABSENT = re.compile(
    r"[-?\s]*|null|none|nil|nan|n/?a|unknown|unspecified|undefined|tbd|not \w+", re.IGNORECASE
)
_LOOKALIKES = ("'’‘ʼ", '"“”„', "-‐‑–—−", " \xa0\u202f\u2009\n\r\t")
_JOINTS = ("-", " ", "_", "", ") ", ".", "/")
_CODE_GROUPS = re.compile(r"([\W_]*)(\d+|[^\W\d_]+|$)")
_UNLIKE_DEFAULTS = datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1)
"""A part that differs between the two parses was filled in, and not read."""


class Spelling(NamedTuple):
    text: str
    is_guess: bool = False
    """Whether it says something that the model did not, such as a time zone."""


def is_absent(text: str) -> bool:
    """Whether it says that there is no value."""
    return _ABSENT.fullmatch(text.strip()) is not None


def read_number(text: str) -> Decimal | None:
    """It may have a currency or a unit, a decimal comma and separators of thousands."""
    found = _AMOUNT.fullmatch(text.strip())
    if not found or _MAGNITUDES.fullmatch(found["unit"].strip(".")):
        return None
    digits = found["digits"]
    whole, mark, fraction = [*re.split(r"([.,])(?=\d+$)", digits), "", ""][:3]
    if _GROUPED.fullmatch(digits) and (mark != "." or "." in whole):
        whole, mark, fraction = digits, "", ""
    if not (whole.isdigit() or not whole or _GROUPED.fullmatch(whole)) or (mark and mark in whole):
        return None
    sign = "-" if found["late_sign"] or found["sign"] in ("-", "−") else ""
    whole = re.sub(r"\D", "", whole) or "0"
    return Decimal(f"{sign}{whole}.{fraction}{found['exponent'] or ''}")


def number_spellings(number: Decimal) -> list[str]:
    """As it was written, without needless zeros, and with two decimals as for money."""
    exact = f"{number:f}" if number else f"{abs(number):f}"
    short = exact.rstrip("0").removesuffix(".") if "." in exact else exact
    whole, _, fraction = short.partition(".")
    return list(dict.fromkeys([exact, short, f"{whole}.{fraction:0<2}"]))


class _Calendar(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """By POSIX's rule, so that no answer depends on today's date."""
        return year if century_specified or year > 99 else year + (1900 if year > 68 else 2000)


def date_readings(text: str) -> list[list[Spelling]]:
    """The spellings of each reading of a date or a time. `03/04/2018` has two readings."""
    text = re.sub(r"[年月]", "-", text.strip(" .,()")).replace("日", " ")
    text = re.sub(r"(?:UTC|GMT)(?=[-+]\d)", "", text)  # dateutil would reverse the sign
    orders = [False] if re.match(r"\d{4}", text) else [True, False]
    readings = [list(_date_spellings(text, is_day_first)) for is_day_first in orders]
    return [each for place, each in enumerate(readings) if each and each not in readings[:place]]


def _date_spellings(text: str, is_day_first: bool) -> Iterator[Spelling]:
    try:
        one, other = (
            parser.parse(text, _Calendar(is_day_first), default=default, tzinfos=_zone)
            for default in _UNLIKE_DEFAULTS
        )
    except (ValueError, ArithmeticError):
        return
    date_parts = sum(
        getattr(one, name) == getattr(other, name) for name in ("year", "month", "day")
    )
    has_time, zoned = one.hour == other.hour, one.replace(tzinfo=one.tzinfo or UTC)
    if date_parts == 3:
        if has_time:
            yield Spelling(one.isoformat().replace("+00:00", "Z"))
        yield Spelling(one.date().isoformat())
        yield Spelling(zoned.isoformat().replace("+00:00", "Z"), is_guess=True)
        yield Spelling(one.isoformat(), is_guess=True)
    elif has_time and not date_parts:
        yield Spelling(one.timetz().isoformat().replace("+00:00", "Z"))
        if not (one.second or one.tzinfo):
            yield Spelling(f"{one:%H:%M}")
        yield Spelling(zoned.timetz().isoformat().replace("+00:00", "Z"), is_guess=True)


def _zone(name: str | None, seconds: int | None) -> tzinfo | None:
    if name and seconds is None:
        raise ValueError(f"{name} names several time zones.")
    return None if seconds is None else timezone(timedelta(seconds=seconds))


def lookalikes(text: str, joints: str = "") -> Units:
    """In any letter case, and with any kind of apostrophe, dash or blank, or of `joints`."""
    kinds = (*_LOOKALIKES, joints)
    alike = ([c, c.swapcase(), *(x for kind in kinds if c in kind for x in kind)] for c in text)
    return [tuple(dict.fromkeys(each)) for each in alike]


def code_spellings(text: str) -> Units:
    """Its letters and digits in their order, with other punctuation between their groups."""
    groups, units = _CODE_GROUPS.findall(text), Units()
    is_solid = text.isalnum()
    for place, (joint, group) in enumerate(groups):
        joints = _JOINTS if place and group else ("", "(" if group else "")
        units.append(tuple(dict.fromkeys([joint, *joints])))
        for index, unit in enumerate(lookalikes(group)):
            units += [("", *_JOINTS), unit] if index and is_solid else [unit]
    return units


Span = tuple[int, int]

_APART = r"(?<![^\W\u2e80-\ud7ff])(?<![-.)%°])"
"""After a word, a dash is a hyphen and a point a full stop. Chinese puts no space before a sign."""
_SIGN = rf"(?:{_APART}[-−–][$€£¥]?)?"
_THOUSANDS = r"[,'’\xa0\u202f]"
_WITH_COMMAS = (
    rf"[1-9]\d{{0,2}}(?:{_THOUSANDS}\d{{2,3}}){{0,6}}{_THOUSANDS}\d{{3}}(?:[.,]\d+)?"
    r"|\d+(?:\.\d{3})*,\d\d?"
)
WHOLE_NUMERALS = re.compile(
    rf"(?=[-−–.\d]){_SIGN}(?:(?<!\w,)(?<!\[)(?:{_WITH_COMMAS})(?!\.?\d|,\w)"
    rf"|\d+(?:\.\d+)*|{_APART}\.\d+)(?:[eE][-+]?\d{{1,3}}\b)?"
)
"""No piece of one is a number. The commas of `[1,2]` and of a row of CSV join nothing."""
_POWERS = {"thousand": 3, "k": 3, "million": 6, "M": 6, "billion": 9, "bn": 9, "trillion": 12}
_LOOSE_NUMERALS = re.compile(
    rf"(?=[-−–\d])({_SIGN}(?<![\d.])\d+(?:\.\d+|(?P<joint>[,'’]\d+|[ \xa0\u202f]\d{{3}}\b))*)"
    rf"(?:\s?(?P<power>{'|'.join(_POWERS)})\b)?"
)
"""`48 300` may be one number or two, and `2 million` may be asked for in millions."""
_LONGEST_NUMERAL = 64
_MONTH = "|".join(name for names in _Calendar.MONTHS for name in names)
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d(?!:\d))"
_DATES = re.compile(
    rf"(?<!\d)(?:\d{{4}}([-/.])(?:\d\d?|{_MONTH})\1\d\d?|\d\d?([-/.])\d\d?\2{_YEAR}"
    rf"|{_DAY}(?:\sof)?[-/.\s]{{0,9}}(?:{_MONTH})[-/.,\s]{{0,9}}{_YEAR}"
    rf"|\b(?:{_MONTH})[-/.\s]{{1,9}}{_DAY}[-/,\s]{{1,9}}{_YEAR}"
    r"|\d{4}年\d\d?月\d\d?日|\b(?:19|20)\d{6}\b)(?!\d)",
    re.IGNORECASE,
)
_DATE_PARTS = re.compile(rf"^(\d{{4}})(\d\d)(\d\d)$|(\d+|{_MONTH})", re.IGNORECASE)
_CALENDAR = _Calendar()


def numerals_in(text: str) -> Iterator[Span]:
    """Where a number may stand. They can overlap, and some can come twice."""
    yield from (found.span() for found in WHOLE_NUMERALS.finditer(text))
    for found in _LOOSE_NUMERALS.finditer(text):
        if found["joint"]:
            yield found.span(1)
        if found["power"]:
            yield found.span()


def numeral_values(numeral: str) -> list[Decimal]:
    """What one of `numerals_in` can mean. `48.300` is either of two numbers."""
    digits = numeral.replace("–", "-").rstrip(ascii_letters)
    if len(numeral) > _LONGEST_NUMERAL or (number := read_number(digits)) is None:
        return []
    if power := _POWERS.get(numeral[len(digits) :]):
        return [number.scaleb(power)]
    return [number, number * 1000] if re.fullmatch(r"\D*[1-9]\d{0,2}\.\d{3}", digits) else [number]


def dates_in(text: str) -> Iterator[Span]:
    """Where a day, a month and a year stand together."""
    return (found.span() for found in _DATES.finditer(text))


def date_values(text: str) -> list[str]:
    """What one of `dates_in` can mean. `date_readings` is too slow for all those of a ledger."""
    first, second, third = (part for parts in _DATE_PARTS.findall(text) for part in parts if part)
    orders = [(third, second, first), (third, first, second)]
    values = []
    for year, month, day in [(first, second, third)] if first[3:].isdigit() else orders:
        with suppress(ValueError):
            whole_year = _CALENDAR.convertyear(int(year), len(year) > 2)
            values.append(str(date(whole_year, _CALENDAR.month(month) or int(month), int(day))))
    return values
