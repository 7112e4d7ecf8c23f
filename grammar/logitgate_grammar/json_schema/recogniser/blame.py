"""Names the keyword that stands in a value's way, and finds the value in the answer."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace

from ...terms.algebra import NOTHING, Term
from ..shapes.conditions import Contains, Unique
from ..shapes.numbers import NumberShape, is_number_prefix
from ..shapes.scalars import ConstantShape, StringShape
from ..shapes.values import Kind
from .cursor import Cursor
from .stack import Frame

_REVERSED_STRING = re.compile(rb'(?:[^"]|"(?=\\(?:\\\\)*(?!\\)))*+"', re.DOTALL)
_REVERSED_MARK = re.compile(rb'[\[\]]|"' + _REVERSED_STRING.pattern, re.DOTALL)
_REVERSED_KEY = re.compile(rb'\s*:?\s*"' + _REVERSED_STRING.pattern, re.DOTALL)


def has_no_choice(frame: Frame) -> bool:
    """Whether the value is a constant, about which the model was never asked."""
    shapes = [shape for kind in Kind for shape in frame.shapes(kind)]
    match shapes:
        case [StringShape(term=term, keyword="enum")]:
            return len(getattr(term, "words", ())) < 2
        case [NumberShape(spellings=tuple(spellings), is_quote=False)]:
            return len(set(map(float, spellings))) == 1
        case [ConstantShape(spellings=spellings)]:
            return len(spellings) == 1
    return False


def number_keyword(frame: Frame, shape: NumberShape, text: str) -> str:
    if not is_number_prefix(text) or (shape.is_integer and text.strip("-0123456789")):
        return "type"
    is_lacking = shape.is_quote and not shape.accepts(text)
    if shape.is_quote:
        shape = replace(shape, spellings=None)
    if shape.spellings is not None:
        return "enum"
    value = -math.ulp(0) if text == "-" else float(text.rstrip("eE+-"))
    (low, reaches_low), (high, reaches_high) = shape.low, shape.high
    if value > high or (value == high and not reaches_high):
        return "maximum" if reaches_high else "exclusiveMaximum"
    if value < low or (value == low and not reaches_low):
        return "minimum" if reaches_low else "exclusiveMinimum"
    if shape.step and not shape.accepts(text):
        return "multipleOf"
    if is_lacking:
        return "x-quote"
    return condition_keyword(_judges(frame)) or ("type" if "e" in text.lower() else "not")


def string_keyword(frame: Frame, track: tuple[StringShape, Term], length: int, more: str) -> str:
    """For a string of that length that cannot go on with `more`, or cannot end if that is empty."""
    shape, term = track
    if (term.after(more) is NOTHING) if more else not term.nullable:
        return shape.keyword or "not"
    if length < shape.min_length and not more:
        return "minLength"
    if length + len(more) + term.after(more).least > shape.max_length:
        return "maxLength"
    return condition_keyword(_judges(frame)) or shape.keyword or "not"


def condition_keyword(cursors: Iterable[Cursor]) -> str | None:
    for condition in (condition for cursor in cursors for condition in cursor.conditions):
        if isinstance(condition, Unique):
            return "uniqueItems"
        if isinstance(condition, Contains):
            return "contains" if condition.least else "maxContains"
    return None


def _judges(frame: Frame) -> list[Cursor]:
    return [cursor for cursor, _ in frame.judge.slots] if frame.judge else []


def string_start(written: bytes) -> int:
    """The offset after the quote that opens the unfinished string at its end."""
    found = _REVERSED_STRING.match(written[::-1])
    return len(written) - found.end() + 1 if found else 0


def member_start(frame: Frame, before: bytes) -> int:
    """The offset after the last member, or after the bracket, where `before` leads to a value."""
    if frame.parent is None:
        return len(before)
    key = _REVERSED_KEY.match(before[::-1]) if isinstance(frame.key, str) else None
    return len(before[: len(before) - (key.end() if key else 0)].rstrip().removesuffix(b","))


def array_start(written: bytes) -> int:
    """The offset of the bracket that opens the unfinished array at its end."""
    depth = 0
    for mark in _REVERSED_MARK.finditer(written[::-1]):
        depth += (mark[0] == b"]") - (mark[0] == b"[")
        if depth < 0:
            return len(written) - mark.end()
    return 0
