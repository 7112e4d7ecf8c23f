"""The shape of numbers, and the ways to finish a number that is partly written."""

import itertools
import math
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache

from ...spellings import number_spellings
from .nodes import Shape
from .values import Kind, Number, UnquotedNumber

Exact = int | Fraction
Bound = tuple[Exact | float, bool]
"""A limit, and whether a number may equal it."""

_MAX_DIGITS = 308  # one more could overflow a double
_MAX_DECIMALS = 340
_MAX_TRIES = 400
_WHOLE = rf"-?(?:0|[1-9][0-9]{{0,{_MAX_DIGITS - 1}}})"
_EXPONENT = r"(?:[0-9]{1,2}|[12][0-9]{2}|30[0-7])"
_COMPLETE = re.compile(
    rf"{_WHOLE}(?:\.[0-9]{{1,{_MAX_DECIMALS}}})?"
    rf"|-?[0-9](?:\.[0-9]{{1,{_MAX_DECIMALS}}})?[eE][+-]?{_EXPONENT}"
)


def exact(number: int | float) -> Exact:
    """A float as the decimal that its author wrote."""
    if isinstance(number, int):
        return number
    value = Fraction(repr(number))
    return value.numerator if value.denominator == 1 else value


def decimal_text(value: Exact, decimals: int) -> str:
    digits = str(abs(value * 10**decimals) // 1).rjust(decimals + 1, "0")
    text = f"{digits[:-decimals]}.{digits[-decimals:]}" if decimals else digits
    return "-" * (value < 0) + text


def decimals_of(value: Exact) -> int:
    return next(count for count in itertools.count() if 10**count % value.denominator == 0)


def digit_blocks(low: float, high: float) -> Iterator[tuple[str, int, int, int, float]]:
    """Of the whole numbers between: fixed digits, one digit's range, and how many more follow."""
    while low <= high:
        digits = str(low)
        if high == math.inf and digits.rstrip("0") == "1":
            yield "", 1, 9, len(digits) - 1, math.inf
            return
        room = int(min(high - low + 1, 10 * low + 10))
        free = min(len(digits[1:]) - len(digits[1:].rstrip("0")), len(str(room)) - 1)
        first = int(digits[-free - 1])
        last = min(first + room // 10**free - 1, 9)
        yield digits[: -free - 1], first, last, free, free
        low += (last - first + 1) * 10**free


@dataclass(frozen=True, eq=False)
class NumberShape(Shape):
    kind = Kind.NUMBER
    low: Bound = (-math.inf, True)
    high: Bound = (math.inf, True)
    is_integer: bool = False  # spelled with digits only
    step: Exact | None = None
    avoided_steps: tuple[Exact, ...] = ()
    excluded: frozenset[Exact] = frozenset()
    spellings: tuple[str, ...] | None = None  # those of an enum, shortest first
    is_quote: bool = False
    """Whether it must also stand in the passages. Binding lists the spellings that do."""

    @staticmethod
    def listing(texts: Sequence[str], is_quote: bool = False) -> "NumberShape | None":
        return NumberShape(spellings=_by_length(texts), is_quote=is_quote) if texts else None

    def among(self, numbers: Collection[Decimal]) -> "NumberShape":
        """Those of its numbers that are among these. It keeps its limits, to be blamed."""
        if self.spellings is not None:
            return replace(
                self, spellings=tuple(t for t in self.spellings if Decimal(t) in numbers)
            )
        texts = [text for n in numbers for text in number_spellings(n) if self.accepts(text)]
        return replace(self, spellings=_by_length(texts))

    @staticmethod
    def spell(number: int | float) -> list[str]:
        value = exact(number)
        plain = decimal_text(value, decimals_of(value))
        return [text for text in (plain, repr(number)) if _COMPLETE.fullmatch(text)]

    @cached_property
    def takes_exponent(self) -> bool:
        """Only where no digit depends on the exponent that comes after it."""
        by_sign = self.low[0] in (0, -math.inf) and self.high[0] in (0, math.inf)
        return by_sign and not (self.is_integer or self.step or self.avoided_steps or self.excluded)

    @cached_property
    def has_gaps(self) -> bool:
        """Whether it lacks numbers that lie within its limits."""
        is_open = not (self.is_integer or (self.low[1] and self.high[1]))
        return bool(self.step or self.avoided_steps or self.excluded or is_open or self.is_quote)

    def takes_any_digits(self, is_negative: bool) -> bool:
        """Whether all numbers of that sign fare alike."""
        by_sign = self.low[0] == -math.inf or (self.low[0] == 0 and not is_negative)
        is_open = self.spellings is None and not self.has_gaps and self.high[0] == math.inf
        return by_sign and is_open and self.low[1]

    def meet(self, other: "NumberShape") -> "NumberShape | None":
        is_quote = self.is_quote or other.is_quote
        for listed, rest in ((self, other), (other, self)):
            if listed.spellings is not None:
                return self.listing([*filter(rest._holds_listed, listed.spellings)], is_quote)
        met = NumberShape(
            max(self.low, other.low, key=lambda bound: (bound[0], not bound[1])),
            min(self.high, other.high),
            self.is_integer or other.is_integer,
            _lcm(self.step, other.step) if self.step and other.step else self.step or other.step,
            tuple(dict.fromkeys(self.avoided_steps + other.avoided_steps)),
            self.excluded | other.excluded,
            is_quote=is_quote,
        )
        grid = _lcm(met.step or 1, 1) if met.is_integer else met.step
        hopeless = grid and any(grid % avoided == 0 for avoided in met.avoided_steps)
        return None if hopeless or met.low[0] > met.high[0] else met

    def admits(self, value: Number) -> bool:
        is_lacking = self.is_quote and isinstance(value, UnquotedNumber)
        return not is_lacking and self._holds_listed(value.text)

    def implies(self, other: "NumberShape", depth: int) -> bool:
        if other.is_quote and not self.is_quote:
            return False
        if self.spellings is not None:
            return all(map(other._holds_listed, self.spellings))
        met = self.meet(other)
        return met is not None and met._description() == self._description()

    @classmethod
    def unite(cls, shapes: Sequence["NumberShape"]) -> Sequence["NumberShape"]:
        listed = cls.listing([text for s in shapes if not s.is_quote for text in s.spellings or ()])
        others = {s._description(): s for s in shapes if s.spellings is None or s.is_quote}
        return [*others.values(), *([listed] if listed else [])]

    def _description(self) -> tuple[object, ...]:
        gaps = self.step, self.avoided_steps, self.excluded
        return self.low, self.high, self.is_integer, gaps, self.spellings, self.is_quote

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {text: rank for rank, text in enumerate(self.spellings or ())}

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._ranks)

    def first_listed(self, prefix: str) -> str | None:
        """A long text has too many numbers to try each at every step."""
        start, end = (bisect_left(self._sorted, prefix + last) for last in ("", "~"))
        return min(self._sorted[start:end], key=self._ranks.__getitem__, default=None)

    @cached_property
    def _listed_values(self) -> frozenset[Fraction]:
        return frozenset(map(Fraction, self.spellings or ()))

    def _holds_listed(self, text: str) -> bool:
        """As `accepts`, for any spelling."""
        if self.spellings is not None:
            return Fraction(text) in self._listed_values
        return self._holds_text(text)

    def accepts(self, text: str) -> bool:
        """Whether the recogniser takes `text` as a whole number of this shape."""
        if self.spellings is not None:
            return text in self._ranks
        if not _COMPLETE.fullmatch(text) or ("e" in text.lower() and not self.takes_exponent):
            return False
        negative_zero = text[0] == "-" and float(text) == 0
        return self._holds_text(text) and not (negative_zero and self.low[0] >= 0)

    def _holds_text(self, text: str) -> bool:
        """It must hold both as written and as a reader's double."""
        if text.lstrip("-").isdigit():
            return self._holds(int(text))
        if self.is_integer:
            return False
        if self.takes_exponent and (rounded := float(text)) != 0:
            return self.low[0] <= rounded <= self.high[0]
        if len(text) <= 15 and "e" not in text.lower():  # so few digits survive rounding
            return self._holds(Fraction(Decimal(text)))
        readings = {Fraction(text), exact(rounded := float(text))}
        return all(map(self._holds, readings | ({int(rounded)} if abs(rounded) > 2**53 else set())))

    def _holds(self, value: Exact) -> bool:
        (low, reaches_low), (high, reaches_high) = self.low, self.high
        return (
            (low <= value if reaches_low else low < value)
            and (value <= high if reaches_high else value < high)
            and not (self.step and value % self.step)
            and all(value % avoided for avoided in self.avoided_steps)
            and value not in self.excluded
        )

    def mirrored(self) -> "NumberShape":
        """The limits of the negatives of its numbers."""
        return replace(self, low=(-self.high[0], self.high[1]), high=(-self.low[0], self.low[1]))


def _by_length(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(dict.fromkeys(texts), key=len))


def _lcm(first: Exact, second: Exact) -> Exact:
    numerator = math.lcm(first.numerator, second.numerator)
    denominator = math.gcd(first.denominator, second.denominator)
    return numerator if denominator == 1 else Fraction(numerator, denominator)


def is_number_prefix(text: str) -> bool:
    return bool(_COMPLETE.fullmatch(text) or _COMPLETE.fullmatch(text + "0"))


def finish_number(shape: NumberShape, text: str) -> str | None:
    """A short whole number of `shape` that begins with `text`."""
    return _finish_in_range(shape, text) if shape.spellings is None else shape.first_listed(text)


@lru_cache(maxsize=8192)
def _finish_in_range(shape: NumberShape, text: str) -> str | None:
    for simple in (text, text + "0"):
        if shape.accepts(simple):
            return simple
    if "e" in text.lower():
        return None
    starts = [text] if text else ["", "-"]
    found = (_first_accepted(shape, start) for start in starts)
    return min(filter(None, found), key=len, default=None)


def _first_accepted(shape: NumberShape, text: str) -> str | None:
    sign = "-" if text.startswith("-") else ""
    magnitudes = _magnitudes(shape.mirrored() if sign else shape, text.lstrip("-"))
    candidates = itertools.islice(magnitudes, _MAX_TRIES + len(shape.excluded))
    return next((sign + digits for digits in candidates if shape.accepts(sign + digits)), None)


def _magnitudes(shape: NumberShape, digits: str) -> Iterator[str]:
    """Numbers that begin with `digits`, lie within the limits and are multiples of the step."""
    _, point, written = digits.partition(".")
    fewest = max(len(written), len(point))
    most = 0 if shape.is_integer else max(fewest, decimals_of(shape.step or 1))
    if not (shape.is_integer or shape.step):
        most = _MAX_DECIMALS
    for start, end in _intervals(digits):
        if start > shape.high[0]:
            return
        low = max(start, shape.low[0])
        for decimals in range(fewest, most + 1) if low < end else ():
            grid = _lcm(Fraction(1, 10**decimals), shape.step or Fraction(1, 10**decimals))
            first = math.ceil(Fraction(low) / grid)
            for multiple in range(first, first + 12 + len(shape.excluded)):
                if multiple * grid >= end or multiple * grid > shape.high[0]:
                    break
                yield decimal_text(multiple * grid, decimals)


def _intervals(digits: str) -> Iterator[tuple[Exact, Exact]]:
    """Where the numbers that begin with `digits` lie, for each count of whole digits."""
    if "." in digits:
        start = Fraction(digits + "0")
        yield start, start + Fraction(1, 10 ** len(digits.partition(".")[2]))
    elif not digits:
        yield from ((10**count * bool(count), 10 ** (count + 1)) for count in range(_MAX_DIGITS))
    else:
        for count in range(1 if digits == "0" else _MAX_DIGITS - len(digits) + 1):
            yield int(digits) * 10**count, (int(digits) + 1) * 10**count
