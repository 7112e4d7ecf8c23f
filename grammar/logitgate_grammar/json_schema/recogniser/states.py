"""The states of a JSON answer: before a value, within one, between members, and within a key."""

import math
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import chain, islice
from operator import and_
from typing import cast

from ...passages import Occurrences, Quotation
from ...state import LONGEST_RESPELLED, Denial, Promise, Scalar, State, best_first
from ...terms.algebra import ANY_TEXT, EMPTY_TEXT, NOTHING, Term, concat, literal, memoized
from ...terms.search import alternatives, likely_characters, quote_endings, shortest_from
from ..shapes.nodes import Node, Shape
from ..shapes.numbers import NumberShape, finish_number, is_number_prefix
from ..shapes.scalars import ConstantShape, StringShape
from ..shapes.values import (
    CONSTANTS,
    KINDS,
    UNESCAPED,
    Kind,
    Number,
    StringRun,
    Value,
    could_become,
    escape,
    read_string,
)
from . import denials
from .arrays import ArrayCursor
from .base_state import Consumed, JsonState
from .cursor import Cursor, SchemaLookup
from .layout import rest_of
from .objects import ObjectCursor
from .stack import Frame, Members, assemble

_NUMBER_BYTES = re.compile(rb"[-+.0-9eE]*")
_OPEN_NUMBER = re.compile(r"-?([1-9][0-9]*|[0-9]+\.[0-9]*)")
_ANY_DIGIT = str.maketrans("0123456789", "1" * 10)
_QUOTE = literal('"')
_OPENINGS = {Kind.STRING: b'"', Kind.ARRAY: b"[", Kind.OBJECT: b"{"}
_SHORT_WORD = 3
_MAX_KEYS_TRIED = 16
_MAX_QUOTES_TRIED = 4
_QUOTE_REACH = 2048
"""How far ahead a begun quote looks for what its pattern lacks. It has to look at each step."""
_LONGEST_TOKEN = 256
_Track = tuple[StringShape, Term]


def start_of(root: Node, schema: SchemaLookup, depth: int = 0) -> JsonState:
    return _BeforeValue(Frame(schema, depth, [root]), EMPTY_TEXT)


def _complete(frame: Frame, matched: list[Shape], value: Value) -> JsonState | None:
    if not matched:
        return None
    if frame.parent is None:
        return _Done(frame)
    cursors = frame.cursors_after(matched, value)
    members = ((frame.key, value), frame.members) if frame.parent.judge else None
    return _Between(frame.parent, cursors, members) if cursors else None


def _keeping(promise: Promise | None) -> Denial:
    return Denial(instead=promise.text if promise else b"")


def _is_fixed(gap: Term) -> bool:
    return gap.least == gap.most


def _opening(frame: Frame) -> bytes:
    """The byte with which every value here begins, if there is one."""
    kinds = [kind for kind in KINDS if frame.shapes(kind)]
    return _OPENINGS.get(kinds[0], b"") if len(kinds) == 1 else b""


@memoized
def _before_key(separator: Term) -> Term:
    """Kept, or it and its derivatives would be made anew for each key."""
    return concat(separator, _QUOTE)


def _skip_gap(gap: Term, data: bytes) -> tuple[Term, bytes]:
    """Reads as much of `data` as belongs to the gap."""
    for at, byte in enumerate(data):
        if (following := gap.after(chr(byte))) is NOTHING:
            return gap, data[at:]
        gap = following
    return gap, b""


@dataclass(slots=True, eq=False)
class _Done(JsonState):
    accepting = True
    is_final = True
    is_settled = True
    frame: Frame

    def consume(self, data: bytes) -> Consumed:
        return None, b""

    def position(self) -> Hashable | None:
        return ()

    def proposals(self) -> Iterator[bytes]:
        yield b""


@dataclass(slots=True, eq=False)
class _BeforeValue(JsonState):
    frame: Frame
    _gap: Term  # the punctuation that is still to come

    def consume(self, data: bytes) -> Consumed:
        gap, data = _skip_gap(self._gap, data)
        frame = self.frame
        if not data:
            return _BeforeValue(frame, gap), b""
        if not gap.nullable:
            return None, b""
        if data[0] == 0x22:
            shapes = cast("tuple[StringShape, ...]", frame.shapes(Kind.STRING))
            tracks = [(shape, shape.term) for shape in shapes]
            return (_in_string(frame, tracks) if tracks else None), data[1:]
        if data[0] in b"[{":
            kind = Kind.ARRAY if data[0] == 0x5B else Kind.OBJECT
            cursors = [frame.schema.open(shape, frame.depth) for shape in frame.shapes(kind)]
            return (_Between(frame, cursors, None) if cursors else None), data[1:]
        return (_InConstant(frame, b"") if data[0] in b"tfn" else _InNumber(frame, "")), data

    def position(self) -> Hashable | None:
        return self._gap

    def proposals(self) -> Iterator[bytes]:
        frame, gap = self.frame, rest_of(self._gap)
        schema = frame.schema
        values = ((schema.shortest(node, frame.depth), rest) for node, rest in frame.node_rests())
        best = sorted((gap + value + rest for value, rest in values if value), key=len)
        yield from best
        for shape, rest in frame.rests().items():
            value = schema.of_shape(shape, frame.depth)
            if value is not None and gap + value + rest not in best:
                yield gap + value + rest
        for state in (self.feed(gap + b'"'), _InConstant(frame, b"")):
            opening = gap + b'"' * isinstance(state, _InString)
            yield from (
                opening + text for text in islice(state.proposals() if state else (), 1, None)
            )

    def alike(self, text: str) -> Iterable[tuple[int, int]]:
        shapes = cast("tuple[NumberShape, ...]", self.frame.shapes(Kind.NUMBER))
        is_open = self._gap is EMPTY_TEXT and all(s.takes_any_digits(False) for s in shapes)
        return [(ord("1"), ord("9"))] if is_open and text.isdigit() else ()

    def options(self) -> Iterable[bytes]:
        if self._gap.nullable:
            number = _InNumber(self.frame, "")
            yield from number.continuations("0123456789")
            yield from (b"t", b"f", b"n", b'"', *number.continuations("-"), b"[", b"{")

    def deny(self, refused: bytes, written: bytes) -> Denial:
        if refused.strip():
            return denials.before_value(self.frame, refused, written)
        return _keeping(self.promise())

    def scalar(self, written: bytes) -> Scalar:
        return self._scalar_at(len(written), written)._replace(gap=rest_of(self._gap))

    def promise(self) -> Promise | None:
        opening = _opening(self.frame)
        return Promise(rest_of(self._gap) + opening) if opening and _is_fixed(self._gap) else None

    def hides_conflict(self, last: bytes, forced: bytes) -> bool:
        return forced[:1].isdigit() and not denials.has_no_choice(self.frame)

    @property
    def has_loose_mask(self) -> bool:
        shapes = cast("tuple[NumberShape, ...]", self.frame.shapes(Kind.NUMBER))
        return self.frame.judge is not None or any(shape.is_quote for shape in shapes)


@dataclass(slots=True, eq=False)
class _InConstant(JsonState):
    is_between_values = False
    frame: Frame
    _text: bytes

    def _shapes(self) -> tuple[ConstantShape, ...]:
        return cast("tuple[ConstantShape, ...]", self.frame.shapes(Kind.CONSTANT))

    def consume(self, data: bytes) -> Consumed:
        text = self._text + data
        for spelling, value in CONSTANTS.items():
            if text.startswith(spelling):
                matched: list[Shape] = [s for s in self._shapes() if spelling in s.spellings]
                return _complete(self.frame, matched, value), text[len(spelling) :]
        alive = any(s.startswith(text) for shape in self._shapes() for s in shape.spellings)
        return (_InConstant(self.frame, text) if alive else None), b""

    def position(self) -> Hashable | None:
        return self._text

    def proposals(self) -> Iterator[bytes]:
        rests = self.frame.rests()
        texts = (
            spelling[len(self._text) :] + rests[shape]
            for shape in self._shapes()
            for spelling in shape.spellings
            if shape in rests and spelling.startswith(self._text)
        )
        return iter(sorted(texts, key=len))


@dataclass(slots=True, eq=False)
class _InNumber(JsonState):
    frame: Frame
    _text: str

    def _shapes(self) -> tuple[NumberShape, ...]:
        return cast("tuple[NumberShape, ...]", self.frame.shapes(Kind.NUMBER))

    def consume(self, data: bytes) -> Consumed:
        found = _NUMBER_BYTES.match(data)
        end = found.end() if found else 0
        state = _InNumber(self.frame, self._text + data[:end].decode())
        if end < len(data):
            return state.settled(), data[end:]
        return (state if self._shapes() and is_number_prefix(state._text) else None), b""

    def settled(self) -> JsonState | None:
        matched: list[Shape] = [shape for shape in self._shapes() if shape.accepts(self._text)]
        value: Value = Number(self._text)
        is_judged = matched and self.frame.judge
        return _complete(
            self.frame, matched, self.frame.schema.judged(value) if is_judged else value
        )

    def position(self) -> Hashable | None:
        return self._text.translate(_ANY_DIGIT) if self._ignores_digits else self._text

    @property
    def _ignores_digits(self) -> bool:
        """Whether only the form of the number counts, and not its value."""
        is_open = all(shape.takes_any_digits(self._text[0] == "-") for shape in self._shapes())
        return is_open and _OPEN_NUMBER.fullmatch(self._text) is not None

    def alike(self, text: str) -> Iterable[tuple[int, int]]:
        return [(ord("0"), ord("9"))] if self._ignores_digits else ()

    def proposals(self) -> Iterator[bytes]:
        rests = self.frame.rests()
        whole = ((finish_number(shape, self._text), shape) for shape in self._shapes())
        texts = (n[len(self._text) :].encode() + rests[s] for n, s in whole if n and s in rests)
        return iter(sorted(texts, key=len))

    def options(self) -> Iterable[bytes]:
        return self.continuations("0123456789.")

    def continuations(self, chars: str) -> Iterator[bytes]:
        """`consume` takes them all, and those that lead nowhere would use up a search's effort."""
        for char in chars:
            text = self._text + char
            if is_number_prefix(text) and any(finish_number(s, text) for s in self._shapes()):
                yield char.encode()

    def deny(self, refused: bytes, written: bytes) -> Denial:
        return denials.in_number(self.frame, self._text, self.settled(), refused, written)

    def scalar(self, written: bytes) -> Scalar:
        return self._scalar_at(len(written) - len(self._text), written)

    def hides_conflict(self, last: bytes, forced: bytes) -> bool:
        if last or forced[:1].isdigit():
            return not denials.has_no_choice(self.frame)
        return (settled := self.settled()) is not None and settled.hides_conflict(last, forced)

    @property
    def accepting(self) -> bool:
        return self.frame.parent is None and self.settled() is not None

    @property
    def has_loose_mask(self) -> bool:
        return self.frame.judge is not None or any(shape.has_gaps for shape in self._shapes())


@dataclass(slots=True, eq=False)
class _InString(JsonState):
    is_between_values = False
    frame: Frame
    _tracks: list[_Track]
    _length: int = 0
    _text: str = ""  # kept only for a judge
    _pending: bytes = b""

    def consume(self, data: bytes) -> Consumed:
        run = read_string(self._pending + data)
        return (None, b"") if run is None else self._read(run, self._tracks)

    def _read(self, run: StringRun, before: list[_Track]) -> Consumed:
        length = self._length + len(run.text)
        tracks = [
            (shape, rest)
            for shape, term in before
            if length <= shape.max_length
            and (rest := term if term is ANY_TEXT else term.after(run.text)) is not NOTHING
        ]
        text = self._text + run.text if self.frame.judge else ""
        if run.after is None:
            state = _InString(self.frame, tracks, length, text, run.pending)
            return (state if tracks else None), b""
        matched: list[Shape] = [s for s, term in tracks if term.nullable and length >= s.min_length]
        value = self.frame.schema.judged(text) if self.frame.judge else text
        return _complete(self.frame, matched, value), run.after

    def position(self) -> Hashable | None:
        lengths = (
            None if self._is_far(*track) else self._counted(track[0]) for track in self._tracks
        )
        return self._pending, *self._tracks, *lengths

    def _counted(self, shape: StringShape) -> int:
        return self._length if shape.max_length < math.inf else min(self._length, shape.min_length)

    def _is_far(self, shape: StringShape, term: Term) -> bool:
        """Whether its length has no say until a token could reach the greatest.

        Under a pattern it could have one again sooner, as the ending grows.
        """
        is_free = term is ANY_TEXT and self._length >= shape.min_length
        return is_free and shape.max_length - self._length >= _LONGEST_TOKEN

    @property
    def slack(self) -> float:
        limits = (shape.max_length for shape, term in self._tracks if self._is_far(shape, term))
        return min(limits, default=math.inf) - self._length - _LONGEST_TOKEN

    def alike(self, text: str) -> Iterable[tuple[int, int]]:
        blocks = (term.alike(text) for _, term in self._tracks)
        return () if self._pending else reduce(and_, blocks, UNESCAPED).ranges()

    def proposals(self) -> Iterator[bytes]:
        rests = self.frame.rests()
        return best_first([self._finish(*t, rests[t[0]]) for t in self._tracks if t[0] in rests])

    def _finish(self, shape: StringShape, term: Term, rest: bytes) -> Iterator[bytes]:
        least, most = max(shape.min_length - self._length, 0), shape.max_length - self._length
        if not self._pending:
            yield from (escape(text) + b'"' + rest for text in alternatives(term, least, most))
        elif text := shortest_from(could_become(self._pending), term, least, most):
            yield escape(text)[len(self._pending) :] + b'"' + rest

    def options(self) -> Iterable[bytes]:
        characters = (char for _, term in self._tracks for char in likely_characters(term))
        return () if self._pending else [b'"', *map(escape, dict.fromkeys(characters))]

    def deny(self, refused: bytes, written: bytes) -> Denial:
        is_layout = refused[:1] < b" " or (refused.isspace() and not self._length)
        if is_layout or denials.has_no_choice(self.frame):
            return Denial()
        return denials.in_string(self.frame, self._tracks[0], self._length, refused, written)

    def scalar(self, written: bytes) -> Scalar:
        scalar = self._scalar_at(denials.string_start(written) - 1, written)
        scalar = scalar._replace(pending=len(self._pending))
        if self._has_form and self._length <= LONGEST_RESPELLED:
            return scalar
        return scalar._replace(extent="end" if self._is_near_limit else "escape")

    @property
    def is_settled(self) -> bool:
        return not (self._pending or self._has_form or self._is_near_limit)

    @property
    def _has_form(self) -> bool:
        """Whether a text that does not fit could be respelled, or give way to null."""
        keywords = {shape.keyword for shape, _ in self._tracks if not shape.is_quote}
        is_nullable = "enum" in keywords and self.frame.shapes(Kind.CONSTANT)
        return bool(is_nullable or keywords & {"format", "pattern", "x-quote"})

    @property
    def has_loose_mask(self) -> bool:
        return self.frame.judge is not None or any(s.keyword == "x-quote" for s, _ in self._tracks)

    @property
    def _is_near_limit(self) -> bool:
        limits = (shape.max_length for shape, _ in self._tracks if not shape.is_quote)
        return min(limits, default=math.inf) - self._length < _LONGEST_TOKEN

    def hides_conflict(self, last: bytes, forced: bytes) -> bool:
        if self._pending.startswith(b"\\u"):  # the answer has only those that begin with 00
            return True
        is_short = self._length <= _SHORT_WORD
        if not (self._length and (last or is_short)) or denials.has_no_choice(self.frame):
            return False
        if any(shape.keyword != "enum" for shape, _ in self._tracks):
            return bool(last)
        # A label's first word mostly settles it, and a step for the rest would halve the gain.
        return forced[:1] != b'"' and (is_short or forced[:1] != b"_")

    @property
    def signature(self) -> Hashable | None:
        if self.frame.signature is None:
            return None
        length = self._length
        tracks = [
            (s, term, min(length, s.min_length), min(s.max_length - length, _LONGEST_TOKEN))
            for s, term in self._tracks
        ]
        return self.frame.signature, self._pending, *tracks


def _in_string(frame: Frame, tracks: list[_Track]) -> _InString:
    unbegun = frame.schema.unbegun_quote
    if unbegun and any(shape.is_quote for shape, _ in tracks):
        return _InQuote(_InString(frame, tracks), unbegun)
    return _InString(frame, tracks)


class _InQuote(_InString):
    """Within a string that may be a quote. Its text so far stands in the passages."""

    __slots__ = ("_found",)

    def __init__(self, state: _InString, found: Occurrences) -> None:
        super().__init__(state.frame, state._tracks, state._length, state._text, state._pending)
        self._found = found

    @property
    def _unquoted(self) -> list[_Track]:
        return [track for track in self._tracks if not track[0].is_quote]

    def _read(self, run: StringRun, before: list[_Track]) -> Consumed:
        found = self._found.after(run.text)
        if found is None or (run.after is not None and not found.ends_word):
            return super()._read(run, self._unquoted)
        state, rest = super()._read(run, before)
        return _InQuote(state, found) if isinstance(state, _InString) else state, rest

    def position(self) -> Hashable | None:
        return None

    def alike(self, text: str) -> Iterable[tuple[int, int]]:
        return ()

    def _finish(self, shape: StringShape, term: Term, rest: bytes) -> Iterator[bytes]:
        if not shape.is_quote:
            yield from super()._finish(shape, term, rest)
            return
        found, begun = self._found, len(self._pending)
        least, most = max(shape.min_length - self._length, 0), shape.max_length - self._length
        if not found.is_unbegun:
            most = min(most, least + _QUOTE_REACH)
        if begun:
            found, least = found.before(could_become(self._pending).__contains__), max(least, 1)
        for text in islice(quote_endings(found, term, least, most), _MAX_QUOTES_TRIED):
            yield escape(text)[begun:] + b'"' + rest

    def options(self) -> Iterable[bytes]:
        quoted = [] if self._pending else map(escape, self._found.next_characters())
        return chain(islice(super().options(), None if self._unquoted else 1), quoted)

    def deny(self, refused: bytes, written: bytes) -> Denial:
        denial = super().deny(refused, written)
        if denial.keyword is None or self._unquoted:
            return denial
        if self._pending:  # the passage decides which character it is
            return Denial()
        if (run := read_string(refused)) is None:
            return denial
        if self._ends_before(run.text) and not refused[:1].isalnum():
            return Denial()
        found = self._found.after(run.text)
        is_there = found and (run.after is None or (found.ends_word and not found.is_unbegun))
        is_told_by_another = is_there and denial.keyword != "not"
        return denial if is_told_by_another else denial._replace(keyword="x-quote")

    def _ends_before(self, text: str) -> bool:
        """Whether its pattern is met, and says that this is no part of the quote."""
        is_over = all(s.keyword == "pattern" and t.after(text) is NOTHING for s, t in self._tracks)
        return is_over and self.feed(b'"') is not None

    @property
    def has_loose_mask(self) -> bool:
        shapes = (shape for shape, _ in self._tracks)
        is_bound = any(s.term is not ANY_TEXT or s.max_length < math.inf for s in shapes)
        return is_bound or super().has_loose_mask

    def strands(self) -> Iterator[State | Quotation]:
        yield Quotation(self._found, self._pending, escape, b'"')
        if unquoted := self._unquoted:
            yield _InString(self.frame, unquoted, self._length, self._text, self._pending)


class _Between(JsonState):
    """After an opening bracket or a member, until it is clear whether another member follows."""

    __slots__ = ("_close", "_cursors", "_members", "_separator")
    is_structural = True

    def __init__(self, frame: Frame, cursors: list[Cursor], members: Members) -> None:
        self.frame = frame
        self._cursors = cursors
        self._members = members
        cursor = cursors[0]
        self._separator = cursor.spacing.before(cursor.size).term
        self._close = cursor.spacing.close(cursor.size, cursor.bracket).term

    def consume(self, data: bytes) -> Consumed:
        char = chr(data[0])
        close = self._close.after(char)
        if close is NOTHING:
            return self._next_member(), data
        if close.nullable:
            return self._closed(), data[1:]
        state = _Between(self.frame, self._cursors, self._members)
        state._separator, state._close = self._separator.after(char), close
        return state, data[1:]

    def _next_member(self) -> JsonState | None:
        cursors = self._cursors
        if isinstance(cursors[0], ObjectCursor):
            gap = _before_key(self._separator)
            return _InKey(self.frame, cast("list[ObjectCursor]", cursors), self._members, gap)
        frame = self.frame.inside(cursors, cursors[0].size, self._members)
        return _BeforeValue(frame, self._separator) if frame else None

    def _closed(self) -> JsonState | None:
        matched = [cursor.shape for cursor in self._cursors if cursor.can_close]
        value = assemble(self._members, self._cursors[0].shape.kind) if self.frame.judge else None
        return _complete(self.frame, matched, value)

    def position(self) -> Hashable | None:
        keys = [cursor.key for cursor in self._cursors]
        return None if None in keys else (self._separator, self._close, *keys)

    def proposals(self) -> Iterator[bytes]:
        rests = self.frame.rests()
        found = ((self._finish(cursor), cursor.shape) for cursor in self._cursors)
        return iter(sorted((text + rests[s] for text, s in found if text and s in rests), key=len))

    def _finish(self, cursor: Cursor) -> bytes | None:
        if cursor.can_close:
            return rest_of(self._close)
        if self._separator is NOTHING or (closing := cursor.closing()) is None:
            return None
        return rest_of(self._separator) + closing[len(cursor.spacing.before(cursor.size).text) :]

    def options(self) -> Iterable[bytes]:
        separator = rest_of(self._separator)
        is_object = isinstance(self._cursors[0], ObjectCursor)
        starts = [b'"'] if is_object else [bytes([byte]) for byte in b'0123456789tfn"-[{']
        return [rest_of(self._close), *([separator] if separator else starts)]

    def deny(self, refused: bytes, written: bytes) -> Denial:
        cursor = self._cursors[0]
        is_undecided = refused == b" " or refused[:1] == cursor.bracket
        if not (cursor.size or is_undecided) and (member := self._next_member()):
            # Even a line break means a member: nobody writes one in an empty container.
            return member.deny(refused, written)._replace(barred=cursor.bracket)
        return denials.after_member(self.frame, self._cursors, self._close, refused, written)

    def promise(self) -> Promise | None:
        cursor = self._cursors[0]
        member = None if cursor.size else self._next_member()
        if member is None or (promise := member.promise()) is None:
            return None
        closed = self.feed(cursor.bracket)
        endings = [b",", *islice(closed.endings(), 1)] if closed else []
        return Promise(promise.text, tuple(cursor.bracket + ending for ending in endings))

    def hides_conflict(self, last: bytes, forced: bytes) -> bool:
        cursor = self._cursors[0]
        is_list = isinstance(cursor, ArrayCursor) and cursor.is_open_ended
        return is_list and forced[:1] in (b"]", b",")

    @property
    def has_loose_mask(self) -> bool:
        return any(cursor.is_loosely_masked for cursor in self._cursors)


@dataclass(slots=True, eq=False)
class _InKey(JsonState):
    is_structural = True
    frame: Frame
    _cursors: list[ObjectCursor]
    _members: Members
    _gap: Term  # what is still to come, up to the opening quote
    _text: str = ""
    _pending: bytes = b""

    def consume(self, data: bytes) -> Consumed:
        gap, data = _skip_gap(self._gap, data)
        run = read_string(self._pending + data) if gap is EMPTY_TEXT or not data else None
        if run is None:
            return None, b""
        text = self._text + run.text
        if run.after is None:
            return _InKey(self.frame, self._cursors, self._members, gap, text, run.pending), b""
        frame = self.frame.inside([*self._cursors], text, self._members)
        colon = self._cursors[0].spacing.colon.term
        return (_BeforeValue(frame, colon) if frame else None), run.after

    def position(self) -> Hashable | None:
        keys = [cursor.key for cursor in self._cursors]
        return None if None in keys else (self._gap, self._text, self._pending, *keys)

    def proposals(self) -> Iterator[bytes]:
        rests = self.frame.rests()
        return best_first(
            [self._finish(c, rests[c.shape]) for c in self._cursors if c.shape in rests]
        )

    def _finish(self, cursor: ObjectCursor, rest: bytes) -> Iterator[bytes]:
        written, gap = escape(self._text) + self._pending, rest_of(self._gap)
        pending = could_become(self._pending) if self._pending else None
        colon = b'"' + cursor.spacing.colon.text
        if not written and not cursor.can_close and (closing := cursor.closing()):
            yield gap + closing[len(cursor.spacing.before(cursor.size).text) + 1 :] + rest
        for key in islice(cursor.keys_from(written, self._text, pending), _MAX_KEYS_TRIED):
            if (member := cursor.finish_member(key)) is not None:
                yield gap + escape(key)[len(written) :] + colon + member + rest

    def options(self) -> Iterable[bytes]:
        if self._gap is not EMPTY_TEXT or self._pending:
            return
        written = escape(self._text)
        yield from (escape(key)[len(written) :] + b'"' for key in self._keys_from(self._text))
        yield from (char.encode() for char in "ab0" if any(self._keys_from(self._text + char)))

    def _keys_from(self, text: str) -> Iterator[str]:
        return (key for c in self._cursors for key in c.keys_from(escape(text), text, None))

    @property
    def is_between_values(self) -> bool:
        return self._gap is not EMPTY_TEXT

    def deny(self, refused: bytes, written: bytes) -> Denial:
        return _keeping(self.promise()) if refused.isspace() else Denial()

    def promise(self) -> Promise | None:
        is_due = self._gap is not EMPTY_TEXT and _is_fixed(self._gap)
        return Promise(rest_of(self._gap)) if is_due else None

    @property
    def has_loose_mask(self) -> bool:
        return any(cursor.is_loosely_masked for cursor in self._cursors)
