"""What it does to a value that some text is refused, at each kind of place in a JSON answer.

This module names the keyword that stands in a value's way, and finds the value in the answer.
"""

import math
import re
from dataclasses import replace
from typing import cast

from ...state import Denial, State
from ...terms.algebra import NOTHING, Term
from ..shapes.numbers import NumberShape, is_number_prefix
from ..shapes.scalars import ConstantShape, StringShape
from ..shapes.values import Kind, read_string
from .arrays import ArrayCursor
from .cursor import Cursor, condition_keyword
from .layout import rest_of
from .stack import Frame

_DIGITS = b"0123456789"
_AFTER_A_NUMBER = b' \t\r\n,]}"%'
_REVERSED_STRING = re.compile(rb'(?:[^"]|"(?=\\(?:\\\\)*(?!\\)))*+"', re.DOTALL)
_REVERSED_MARK = re.compile(rb'[\[\]]|"' + _REVERSED_STRING.pattern, re.DOTALL)
_REVERSED_KEY = re.compile(rb'\s*:?\s*"' + _REVERSED_STRING.pattern, re.DOTALL)


def before_value(frame: Frame, refused: bytes, written: bytes) -> Denial:
    word = refused.strip().rstrip(b",]}")
    if word[:1].isdigit() or word[:1] in (b"-", b"."):
        return _of_number(frame, "", word, written)
    is_null = word and (b"null".startswith(word) or word == b"None")
    may_be_number = _numbers(frame) and word[:1] not in b"[{"
    if not (is_null or may_be_number) or has_no_choice(frame):
        return Denial()
    # Only its end shows whether `"7"` or `$7` is another value than 7.
    return Denial("type", frame.pointer, word, len(written), may_be_chatter=not is_null)


def in_number(
    frame: Frame, text: str, settled: State | None, refused: bytes, written: bytes
) -> Denial:
    """`settled` is the state if the number ends as it is."""
    denial = _of_number(frame, text, refused, written)
    if settled is None or next(settled.endings(), None) is None or refused[:1].isdigit():
        return denial
    if refused[:1] in _AFTER_A_NUMBER:
        outer = settled.deny(refused, written)
        may_be_inside = refused == b"," and outer.keyword is None and denial.keyword  # as in 1,250
        inside = denial._replace(keyword="type", value=denial.value + b",", only_before=_DIGITS)
        denial = inside if may_be_inside else outer
    # The model is done with the digits. More of them would turn 19.99 into 1999.
    is_whole = all(shape.is_integer for shape in _numbers(frame))
    return denial._replace(barred=_DIGITS if is_whole else _DIGITS + b".eE")


def _of_number(frame: Frame, text: str, refused: bytes, written: bytes) -> Denial:
    if not _numbers(frame) or has_no_choice(frame):
        return Denial()
    more = b"" if refused[:1] in _AFTER_A_NUMBER else refused.rstrip(_AFTER_A_NUMBER)
    keyword = _number_keyword(frame, _numbers(frame)[0], text + more.decode(errors="replace"))
    return Denial(keyword, frame.pointer, text.encode() + more, len(written) - len(text))


def _numbers(frame: Frame) -> tuple[NumberShape, ...]:
    return cast("tuple[NumberShape, ...]", frame.shapes(Kind.NUMBER))


def in_string(
    frame: Frame, track: tuple[StringShape, Term], length: int, refused: bytes, written: bytes
) -> Denial:
    start = string_start(written)
    if (run := read_string(written[start:] + refused)) is None:  # an escape that is never written
        return Denial("type", frame.pointer, written[start:] + refused, start)
    more = run.text[length : length + 1] or ("\ufffd" if run.pending else "")
    keyword = _string_keyword(frame, track, length, more)
    return Denial(keyword, frame.pointer, run.text.encode(), start)


def after_member(
    frame: Frame, cursors: list[Cursor], close: Term, refused: bytes, written: bytes
) -> Denial:
    cursor = cursors[0]
    if b"\n" in refused and refused.isspace():  # a comma never gets a line of its own
        if any(each.can_close for each in cursors):
            return Denial(instead=rest_of(close))
        refused = cursor.bracket
    if not isinstance(cursor, ArrayCursor) or refused[:1] not in (b"]", b","):
        return Denial()
    start, keyword = array_start(written), cursor.obstacle(refused[:1] == b"]")
    return Denial(keyword, frame.pointer, written[start:] + refused[:1], start)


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


def _number_keyword(frame: Frame, shape: NumberShape, text: str) -> str:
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


def _string_keyword(frame: Frame, track: tuple[StringShape, Term], length: int, more: str) -> str:
    """For a string of that length that cannot go on with `more`, or cannot end if that is empty."""
    shape, term = track
    if (term.after(more) is NOTHING) if more else not term.nullable:
        return shape.keyword or "not"
    if length < shape.min_length and not more:
        return "minLength"
    if length + len(more) + term.after(more).least > shape.max_length:
        return "maxLength"
    return condition_keyword(_judges(frame)) or shape.keyword or "not"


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
