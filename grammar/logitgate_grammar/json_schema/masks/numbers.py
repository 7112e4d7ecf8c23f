"""The spellings of the numbers within two limits, as a term."""

import math

from ...notations.regex import parse_pattern
from ...terms.algebra import (
    EMPTY_TEXT,
    NOTHING,
    Term,
    chars,
    concat,
    intersect,
    literal,
    memoized,
    optional,
    repeat,
    union,
    words,
)
from ...terms.chars import CharSet
from ..shapes.numbers import Bound, Exact, NumberShape, decimal_text, decimals_of, digit_blocks

_HUGE = 10**24
"""Limits beyond this are left to the recogniser."""
_MAX_DECIMALS = 24


def _digits(first: int = 0, last: int = 9) -> Term:
    return chars(CharSet.between(48 + first, 48 + last))


_DIGIT = _digits()
_NUMERALS = {digit: literal(digit) for digit in "0123456789"}
_ANY_DIGITS = repeat(_DIGIT)
_SOME_DIGITS = repeat(_DIGIT, 1)
_FRACTION = optional(concat(literal("."), _SOME_DIGITS))
_SCIENTIFIC = parse_pattern(r"[0-9](\.[0-9]+)?[eE][+-]?([0-9]{1,2}|[12][0-9]{2}|30[0-7])")


def number_term(shape: NumberShape) -> Term:
    """A superset of the spellings of `shape`, which is exact unless it `has_gaps`."""
    if shape.spellings is not None:
        return words(shape.spellings)
    return _signed(shape.low, shape.high, shape.is_integer, shape.takes_exponent)


@memoized
def _signed(low: Bound, high: Bound, is_integer: bool, takes_exponent: bool) -> Term:
    least, most = low[0], high[0]
    if is_integer:
        least, most = _inner_integer(low), -_inner_integer((-most, high[1]))
    positive = _unsigned(max(least, 0), most, is_integer, takes_exponent)
    negative = _unsigned(max(-most, 0), -least, is_integer, takes_exponent)
    return union([positive, concat(literal("-"), negative) if low[0] < 0 else NOTHING])


def _inner_integer(low: Bound) -> Exact | float:
    if isinstance(low[0], float):
        return low[0]
    return math.ceil(low[0]) if low[1] else math.floor(low[0]) + 1


def _unsigned(low: Exact | float, high: Exact | float, is_integer: bool, exponent: bool) -> Term:
    if low > high or isinstance(low, float):
        return NOTHING
    low = min(low, _HUGE)
    top = None if isinstance(high, float) or high >= _HUGE else high
    if is_integer:
        return _integers(int(low), None if top is None else int(top))
    return union([_decimals(low, top), _SCIENTIFIC if exponent else NOTHING])


def _decimals(low: Exact, high: Exact | None) -> Term:
    first, last = int(low), None if high is None else int(high)
    above = _at_least(_decimal_digits(low))
    below = _ANY_DIGITS if high is None else _at_most(_decimal_digits(high))
    if first == last:
        return _with_fraction(first, above, below)
    inner = concat(_integers(first + 1, None if last is None else last - 1), _FRACTION)
    top = NOTHING if last is None else _with_fraction(last, below)
    return union([_with_fraction(first, above), inner, top])


def _decimal_digits(value: Exact) -> str:
    return decimal_text(value, decimals_of(value)).partition(".")[2]


def _with_fraction(whole: int, *limits: Term) -> Term:
    binding = (limit for limit in limits if limit is not _ANY_DIGITS)  # so that it stays one regex
    fraction = concat(literal("."), intersect(_SOME_DIGITS, *binding))
    may_omit = all(limit.nullable for limit in limits)
    return concat(literal(str(whole)), optional(fraction) if may_omit else fraction)


def _at_least(decimals: str) -> Term:
    term = _ANY_DIGITS
    for digit in map(int, reversed(decimals[:_MAX_DECIMALS])):
        greater = concat(_digits(digit + 1, 9), _ANY_DIGITS)
        term = union([concat(_digits(digit, digit), term), greater])
    return term


def _at_most(decimals: str) -> Term:
    term = repeat(_DIGIT if len(decimals) > _MAX_DECIMALS else _digits(0, 0))
    for digit in map(int, reversed(decimals[:_MAX_DECIMALS])):
        smaller = concat(_digits(0, digit - 1), _ANY_DIGITS)
        term = union([EMPTY_TEXT, concat(_digits(digit, digit), term), smaller])
    return term


def _integers(low: int, high: int | None) -> Term:
    blocks = digit_blocks(low, math.inf if high is None else high)
    return union(
        concat(
            *map(_NUMERALS.__getitem__, fixed), _digits(first, last), repeat(_DIGIT, fewest, most)
        )
        for fixed, first, last, fewest, most in blocks
    )
