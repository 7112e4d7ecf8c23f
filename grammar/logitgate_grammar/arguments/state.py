"""The state of arguments that are not written as JSON: a reader, and the state of its JSON."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple, cast

from ..json_schema.recogniser.base_state import JsonState
from ..passages import Quotation
from ..state import Delimiters, Denial, Promise, Scalar, State, best_first
from ..terms.chars import CharSet
from ..terms.state import ParallelState
from .reader import Delimited, Reader, Reading, read, split_string, write

_MAX_ENDINGS = 32


class _Thread(NamedTuple):
    reader: Reader
    state: JsonState
    json: bytes

    def after(self, reading: Reading) -> "_Thread | None":
        state = self.state.feed(reading.json)
        state = state.settled() if state and reading.reader.is_past_value else state
        return _Thread(reading.reader, state, self.json + reading.json) if state else None

    def meaning(self, text: bytes) -> bytes | None:
        """The JSON that `text`, or else its first byte, would add."""
        readings = read(self.reader, text) or read(self.reader, text[:1])
        return readings[0].json if readings else None

    def endings(self) -> Iterator[bytes]:
        for json in islice(self.state.endings(), _MAX_ENDINGS):
            if (text := write(self.reader, json)) is not None:
                yield text

    @property
    def is_complete(self) -> bool:
        ending = self.reader.ending
        state = None if ending is None else self.state.feed(ending)
        return state is not None and state.accepting


class ArgumentsState(ParallelState):
    __slots__ = ("_delimiters", "_threads", "accepting")
    accepting: bool

    def __init__(self, threads: list[_Thread], delimiters: Delimiters) -> None:
        self._delimiters = delimiters
        self._threads = threads
        self.accepting = any(thread.is_complete for thread in threads)

    @staticmethod
    def at(start: Reading, json: JsonState, delimiters: Delimiters) -> "ArgumentsState | None":
        thread = _Thread(start.reader, json, b"").after(start)
        return ArgumentsState([thread], delimiters) if thread else None

    def feed(self, data: bytes) -> "ArgumentsState | None":
        fed = (t.after(reading) for t in self._threads for reading in read(t.reader, data))
        threads = [thread for thread in fed if thread]
        return ArgumentsState(threads, self._delimiters) if threads else None

    def endings(self) -> Iterator[bytes]:
        return best_first([thread.endings() for thread in self._threads])

    @property
    def is_final(self) -> bool:
        return all(thread.state.is_final for thread in self._threads)

    def _states(self) -> Iterable[State]:
        return [thread.state for thread in self._threads]

    def _contexts(self) -> Iterable[Hashable]:
        return [thread.reader for thread in self._threads]

    def alike(self, text: str) -> Iterable[tuple[int, int]]:
        (reader, state, _), *others = self._threads
        return () if others else (CharSet.from_ranges(state.alike(text)) & reader.idle).ranges()

    @property
    def pointer(self) -> str:
        return self._threads[0].state.pointer

    @property
    def _is_verbatim(self) -> bool:
        return len(self._threads) == 1 and self._threads[0].reader.is_verbatim

    @property
    def is_between_values(self) -> bool:
        return self._is_verbatim and self._threads[0].state.is_between_values

    def promise(self) -> Promise | None:
        return self._threads[0].state.promise() if self._is_verbatim else None

    def deny(self, refused: bytes, written: bytes) -> Denial:
        denials = [_denial(thread, refused) for thread in self._threads]
        denial = next((each for each in denials if each.keyword), denials[0])
        return denial._replace(start=0, instead=denial.instead if self._is_verbatim else b"")

    def scalar(self, written: bytes) -> Scalar | None:
        thread = next((each for each in self._threads if each.reader.is_in_value), None)
        if thread is None or (scalar := thread.state.scalar(thread.json)) is None:
            return None
        if thread.reader.is_verbatim:
            return scalar.shifted(len(written) - len(thread.json))
        value, delimiters = thread.json[scalar.start :], self._delimiters
        if value.startswith(b'"'):
            value = delimiters.quote + split_string(value[1:] + b'"')[0]
        start = len(written) - len(value)
        if delimiters.key_opening:
            member = written.rfind(delimiters.key_opening, 0, start)
        else:
            member = max(written.rfind(m, 0, start) + (m != b",") for m in (b",", b"{", b"["))
        return scalar._replace(start=start, member=member, delimiters=delimiters)

    @property
    def is_settled(self) -> bool:
        return all(thread.state.is_settled for thread in self._threads)

    @property
    def ends_scalar(self) -> bool:
        return any(thread.state.ends_scalar for thread in self._threads)

    def hides_conflict(self, last: bytes, forced: bytes) -> bool:
        return any(t.state.hides_conflict(last, t.meaning(forced) or b"") for t in self._threads)

    def strands(self) -> Iterator[State | Quotation]:
        for thread in self._threads:
            strands, reader = list(thread.state.strands()), thread.reader
            is_quote = all(isinstance(strand, Quotation) for strand in strands)
            if is_quote and isinstance(reader, Delimited):
                closers = bytes(closer[0] for closer in reader.closers)
                yield cast(Quotation, strands[0])._replace(spell=str.encode, closers=closers)
            elif is_quote and reader.is_verbatim:
                yield strands[0]
            else:
                yield ArgumentsState([thread], self._delimiters)


def _denial(thread: _Thread, refused: bytes) -> Denial:
    meaning = thread.meaning(refused)
    if meaning is None and "0" in thread.reader.idle:  # such as the comma of 1,250
        meaning = refused
    if meaning is None:
        return Denial()
    if refused and not meaning and thread.json.endswith(b": "):  # an empty parameter
        meaning = b"null"
    # A closer adds nothing to the JSON, where only the next byte ends a number.
    return thread.state.deny(meaning or b"}" * bool(refused), thread.json)
