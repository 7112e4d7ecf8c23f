"""What it does to a value that some text is refused, at each kind of place in a JSON answer."""

from typing import cast

from ...state import Denial, State
from ...terms.algebra import Term
from ..shapes.numbers import NumberShape
from ..shapes.scalars import StringShape
from ..shapes.values import Kind
from . import blame
from .arrays import ArrayCursor
from .cursor import Cursor
from .layout import rest_of
from .stack import Frame
from .strings import read_string

_DIGITS = b"0123456789"
_AFTER_A_NUMBER = b' \t\r\n,]}"%'


def before_value(frame: Frame, refused: bytes, written: bytes) -> Denial:
    word = refused.strip().rstrip(b",]}")
    if word[:1].isdigit() or word[:1] in (b"-", b"."):
        return _of_number(frame, "", word, written)
    is_null = word and (b"null".startswith(word) or word == b"None")
    may_be_number = _numbers(frame) and word[:1] not in b"[{"
    if not (is_null or may_be_number) or blame.has_no_choice(frame):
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
    if not _numbers(frame) or blame.has_no_choice(frame):
        return Denial()
    more = b"" if refused[:1] in _AFTER_A_NUMBER else refused.rstrip(_AFTER_A_NUMBER)
    keyword = blame.number_keyword(frame, _numbers(frame)[0], text + more.decode(errors="replace"))
    return Denial(keyword, frame.pointer, text.encode() + more, len(written) - len(text))


def _numbers(frame: Frame) -> tuple[NumberShape, ...]:
    return cast("tuple[NumberShape, ...]", frame.shapes(Kind.NUMBER))


def in_string(
    frame: Frame, track: tuple[StringShape, Term], length: int, refused: bytes, written: bytes
) -> Denial:
    start = blame.string_start(written)
    if (run := read_string(written[start:] + refused)) is None:  # an escape that is never written
        return Denial("type", frame.pointer, written[start:] + refused, start)
    more = run.text[length : length + 1] or ("\ufffd" if run.pending else "")
    keyword = blame.string_keyword(frame, track, length, more)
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
    start, keyword = blame.array_start(written), cursor.obstacle(refused[:1] == b"]")
    return Denial(keyword, frame.pointer, written[start:] + refused[:1], start)
