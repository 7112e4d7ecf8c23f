"""Spells a workbook's number with what its format says of it, such as a currency or a unit.

Unlike a spreadsheet it never rounds, and it spells dates in one way, which cannot be misread.
"""

import re
from datetime import datetime, time
from decimal import Decimal
from itertools import takewhile

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

_DIGITS = re.compile(r"General|\.?[#0?][#0?,.]*", re.IGNORECASE)
_TOKEN = re.compile(rf'"[^"]*"|[\\_*].|\[[^\]]*\]|{_DIGITS.pattern}|.', re.IGNORECASE | re.DOTALL)
_NO_DECIMAL = ("[<", "[>", "[=", "/")
"""Conditions and fractions."""


def spell_number(value: float, number_format: str, epoch: datetime) -> str:
    """Where the format does not fit the number, it is the bare number."""
    bare = str(value) if isinstance(value, int) else f"{value:.15g}"
    if number_format == "General":
        return bare
    try:
        if is_date_format(number_format):
            return _date(value, is_timedelta_format(number_format), epoch) or bare
        return _number(Decimal(bare), _first_section(number_format)) or bare
    except (OverflowError, ValueError):  # such as 20240305, which is no count of days
        return bare


def spell_date(value: object) -> str:
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)


def _date(days: float, is_duration: bool, epoch: datetime) -> str | None:
    return spell_date(from_excel(days, epoch, is_duration)) if days >= 0 or is_duration else None


def _first_section(number_format: str) -> list[str]:
    """The later ones may hide a number, or show its sign only by a colour."""
    mended = number_format.replace("_)_(", "_);_(")  # openpyxl's built-in format 44 lacks them
    return list(takewhile(";".__ne__, _TOKEN.findall(mended)))


def _number(value: Decimal, tokens: list[str]) -> str | None:
    patterns = list(filter(_DIGITS.fullmatch, tokens))
    if not patterns or any(token.startswith(_NO_DECIMAL) for token in tokens):
        return None
    size = abs(value).scaleb(2 * tokens.count("%"))
    if len(patterns) == 1:
        groups = [_decimal(size, patterns[0])]
    elif size == int(size) and not ({*"".join(patterns)} - {*"#0?"} or {"E", "e"} & {*tokens}):
        groups = _grouped(int(size), patterns)
    else:
        return None
    parts = (groups.pop(0) if _DIGITS.fullmatch(token) else _literal(token) for token in tokens)
    return "-" * (value < 0) + "".join(parts).strip()


def _decimal(size: Decimal, pattern: str) -> str:
    """Each comma at the pattern's end divides by a thousand."""
    unscaled = pattern.rstrip(",")
    size = size.scaleb(3 * (len(unscaled) - len(pattern))).normalize()
    before, _, after = unscaled.partition(".")
    whole, _, fraction = format(size, ",f" if "," in before else "f").partition(".")
    fraction = fraction.ljust(after.count("0"), "0")
    return f"{whole.zfill(before.count('0'))}.{fraction}".removesuffix(".")


def _grouped(number: int, patterns: list[str]) -> list[str]:
    """As in a postcode's 00000-0000."""
    digits, groups = str(number).zfill("".join(patterns).count("0")), list[str]()
    for pattern in reversed(patterns[1:]):
        groups.insert(0, digits[-len(pattern) :])
        digits = digits[: -len(pattern)]
    return [digits, *groups]


def _literal(token: str) -> str:
    match token[0]:
        case '"':
            return token[1:-1]
        case "\\":
            return token[1:]
        case "[" if token.startswith("[$"):  # a currency and its locale, as in [$€-407]
            return token[2:-1].partition("-")[0]
        case "[" | "_" | "*":  # a colour, or padding
            return ""
    return token
