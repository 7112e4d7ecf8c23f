"""The state of an answer that is put together from several languages."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..state import State, best_first

_CHARACTERS = re.compile(rb".[\x80-\xbf]*", re.DOTALL)


@dataclass(eq=False)
class Leaf:
    """One language at one place in the composition."""

    start: State
    name: str | None = None
    opens_part: bool = False
    successors: list["Leaf"] = field(default_factory=list)
    is_last: bool = False
    rest: bytes | None = None  # a short way from its end to the end of the answer


Trail = tuple[Leaf, int, "Trail"] | None
"""The leaves that a reading went through, last first, each with the offset where it began."""


class _Thread(NamedTuple):
    state: State
    trail: tuple[Leaf, int, Trail]


class ComposedState(State):
    """Every reading of the text so far, ranked: by staying in a leaf, then by earlier options."""

    __slots__ = ("_complete", "_offset", "_threads")

    def __init__(self, threads: list[_Thread], offset: int) -> None:
        self._offset = offset
        self._threads: list[_Thread] = []
        self._complete: Trail = None  # the first reading by which the answer is whole
        seen: set[tuple[Leaf, State]] = set()
        stack = threads[::-1]  # depth first, so that each reading keeps its rank
        while stack:
            thread = stack.pop()
            leaf = thread.trail[0]
            if (leaf, thread.state) in seen or leaf.rest is None:
                continue
            seen.add((leaf, thread.state))
            if not thread.state.is_final:
                self._threads.append(thread)
            if thread.state.accepting:
                following = reversed(leaf.successors)
                stack += [_Thread(s.start, (s, offset, thread.trail)) for s in following]
                self._complete = self._complete or (thread.trail if leaf.is_last else None)

    @staticmethod
    def at(leaf: Leaf) -> "ComposedState":
        return ComposedState([_Thread(leaf.start, (leaf, 0, None))], 0)

    def feed(self, data: bytes) -> "ComposedState | None":
        state = self
        for character in _CHARACTERS.findall(data):
            fed = ((thread.state.feed(character), thread.trail) for thread in state._threads)
            if not (threads := [_Thread(inner, trail) for inner, trail in fed if inner]):
                return None
            state = ComposedState(threads, state._offset + len(character))
        return state

    def endings(self) -> Iterator[bytes]:
        if self._complete:
            yield b""
        yield from best_first([_endings_of(thread) for thread in self._threads])

    @property
    def accepting(self) -> bool:
        return self._complete is not None

    @property
    def has_loose_mask(self) -> bool:
        return any(thread.state.has_loose_mask for thread in self._threads)

    @property
    def pointer(self) -> str | None:
        return self._threads[0].state.pointer if self._threads else None

    @property
    def part(self) -> str | None:
        names = [thread.trail[0].name for thread in self._threads]
        is_decided = names and (not self.is_at_seam or len(set(names)) == 1)
        return names[0] if is_decided else None

    @property
    def is_at_seam(self) -> bool:
        return bool(self._threads) and self._threads[0].trail[1] == self._offset

    @property
    def signature(self) -> Hashable | None:
        readings = [(thread.trail[0], thread.state.signature) for thread in self._threads]
        return None if any(inner is None for _, inner in readings) else tuple(readings)

    def readings(self) -> list[Trail]:
        """Every way in which the text may yet be divided. The first holds if it ends here."""
        live = [thread.trail for thread in self._threads]
        return [self._complete, *live] if self._complete else [*live]

    def is_scaffolding(self, following: bytes) -> bool:
        state = self.feed(following[:1])
        trail = next(iter(state.readings()), None) if state else None
        while trail is not None and trail[1] > self._offset:
            trail = trail[2]
        return trail is not None and trail[0].name is None


def _endings_of(thread: _Thread) -> Iterator[bytes]:
    return (ending + (thread.trail[0].rest or b"") for ending in thread.state.endings())
