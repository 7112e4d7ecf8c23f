"""The state of an answer that is put together from several languages."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ..state import Denial, Promise, Scalar, State, best_first
from ..terms.state import ParallelState

CHARACTERS = re.compile(rb".[\x80-\xbf]*", re.DOTALL)


@dataclass(eq=False)
class Leaf:
    """One language at one place in the composition."""

    start: State
    name: str | None = None
    opens_part: bool = False
    successors: list["Leaf"] = field(default_factory=list)
    is_last: bool = False
    rest: bytes | None = None  # a short way from its end to the end of the answer

    @cached_property
    def followers(self) -> list[tuple["Leaf", bool]]:
        """The leaves that can begin when it ends, and whether a part begins on the way to each."""
        found: dict[Leaf, bool] = {}
        stack = [(self, each, False) for each in reversed(self.successors)]
        while stack:  # depth first, so that each reading keeps its rank
            earlier, leaf, opens = stack.pop()
            if leaf not in found and leaf.rest is not None:
                opens = found[leaf] = opens or leaf.opens_part or leaf.name != earlier.name
                if leaf.start.accepting:
                    stack += [(leaf, each, opens) for each in reversed(leaf.successors)]
        return [(leaf, o) for leaf, o in found.items() if leaf.is_last or not leaf.start.is_final]


Trail = tuple[str | None, int, "Trail"] | None
"""The parts that a reading went through, last first, each with the offset where it began."""


class _Thread(NamedTuple):
    leaf: Leaf
    state: State
    trail: Trail
    is_fresh: bool  # whether its leaf has no text yet


class ComposedState(ParallelState):
    """Every reading of the text so far, ranked: by staying in a leaf, then by earlier options."""

    __slots__ = ("_complete", "_ended", "_threads", "offset")

    def __init__(self, threads: list[_Thread], offset: int) -> None:
        self.offset = offset
        self._complete: Trail = None  # the first reading by which the answer is whole
        self._ended: _Thread | None = None  # one whose leaf has just come to its very end
        live: dict[tuple[Leaf, State], _Thread] = {}
        for thread in threads:
            leaf, state, trail, _ = thread
            if (leaf, state) in live or leaf.rest is None:
                continue
            if not state.is_final:
                live[leaf, state] = thread
            elif self._ended is None and not thread.is_fresh:
                self._ended = thread
            for follower, opens in leaf.followers if state.accepting else ():
                onward = (follower.name, offset, trail) if opens else trail
                if follower.is_last:
                    self._complete = self._complete or onward
                elif (fresh := (follower, follower.start)) not in live:
                    live[fresh] = _Thread(*fresh, onward, True)
        self._threads = list(live.values())

    @staticmethod
    def at(leaf: Leaf) -> "ComposedState":
        return ComposedState([_Thread(leaf, leaf.start, (leaf.name, 0, None), True)], 0)

    def feed(self, data: bytes) -> "ComposedState | None":
        state, offset, last = self, self.offset, None
        idle: set[bytes] = set()  # characters that have lately left every reading as it was
        for character in CHARACTERS.findall(data):
            offset += len(character)
            if character not in idle:
                if last and state.offset < offset - len(character):
                    state = ComposedState(last, offset - len(character))
                if not (threads := state._after(character)):
                    return None
                idle = idle | {character} if threads == last else set()
                state, last = ComposedState(threads, offset), threads
        return ComposedState(last, offset) if last and state.offset < offset else state

    def _after(self, character: bytes) -> list[_Thread]:
        """Many leaves can share a language, as the calls of many tools share their first tag."""
        fed = {state: state.feed(character) for state in self._states()}
        return [_Thread(t.leaf, s, t.trail, False) for t in self._threads if (s := fed[t.state])]

    def _states(self) -> Iterable[State]:
        return dict.fromkeys(thread.state for thread in self._threads)

    def endings(self) -> Iterator[bytes]:
        if self._complete:
            yield b""
        yield from best_first([_endings_of(thread) for thread in self._threads])

    @property
    def accepting(self) -> bool:
        return self._complete is not None

    @property
    def pointer(self) -> str | None:
        return self._threads[0].state.pointer if self._threads else None

    @property
    def part(self) -> str | None:
        names = [thread.leaf.name for thread in self._threads]
        is_decided = names and (not self.is_at_seam or len(set(names)) == 1)
        return names[0] if is_decided else None

    @property
    def is_at_seam(self) -> bool:
        return bool(self._threads) and self._threads[0].is_fresh

    @property
    def signature(self) -> Hashable | None:
        readings = [(thread.leaf, thread.state.signature) for thread in self._threads]
        return None if any(inner is None for _, inner in readings) else tuple(readings)

    @property
    def key(self) -> Hashable | None:
        keys = {state: state.key for state in self._states()}
        if None in keys.values():
            return None
        parts = (each for t in self._threads for each in (t.leaf, keys[t.state], t.is_fresh))
        return self.accepting, self._ended and self._ended.leaf, *parts

    def readings(self) -> list[Trail]:
        """Every way in which the text may yet be divided. The first holds if it ends here."""
        live = [thread.trail for thread in self._threads]
        return [self._complete, *live] if self._complete else live

    def is_scaffolding(self, following: bytes) -> bool:
        state = self.feed(following[:1])
        trail = next(iter(state.readings()), None) if state else None
        while trail is not None and trail[1] > self.offset:
            trail = trail[2]
        return trail is not None and trail[0] is None

    @property
    def is_between_values(self) -> bool:
        return bool(self._threads) and self._threads[0].state.is_between_values

    def deny(self, refused: bytes, written: bytes) -> Denial:
        denials = (_denial(thread, refused, written) for thread in self._values())
        return next((denial for denial in denials if denial != Denial()), Denial())

    def scalar(self, written: bytes) -> Scalar | None:
        for thread in self._values():
            name, start, _ = thread.trail or (None, 0, None)
            if scalar := thread.state.scalar(written[start:]):
                return scalar.shifted(start)._replace(part=name)
        return None

    @property
    def is_settled(self) -> bool:
        return all(thread.state.is_settled for thread in self._values() if not thread.is_fresh)

    @property
    def ends_scalar(self) -> bool:
        return any(t.state.ends_scalar for t in self._values() if not t.is_fresh)

    def promise(self) -> Promise | None:
        return self._threads[0].state.promise() if len(self._threads) == 1 else None

    def hides_conflict(self, last: bytes, forced: bytes) -> bool:
        begun = (thread.state for thread in self._values() if not thread.is_fresh)
        return any(state.hides_conflict(last, forced) for state in begun)

    def _values(self) -> list[_Thread]:
        return [self._ended, *self._threads] if self._ended else self._threads


def _denial(thread: _Thread, refused: bytes, written: bytes) -> Denial:
    name, start, earlier = thread.trail or (None, 0, None)
    denial = thread.state.deny(refused, written[start:])
    if denial.keyword is None:
        return denial
    # After a template's text the model is in mid-sentence, with no occasion for a preamble.
    may_be_chatter = denial.may_be_chatter and (earlier is None or earlier[0] is None)
    return denial._replace(start=start + denial.start, part=name, may_be_chatter=may_be_chatter)


def _endings_of(thread: _Thread) -> Iterator[bytes]:
    return (ending + (thread.leaf.rest or b"") for ending in thread.state.endings())
