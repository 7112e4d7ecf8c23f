"""How a state of a JSON answer finds its endings, conditions included."""

from abc import abstractmethod
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain, islice
from typing import ClassVar

from ...state import Scalar, State
from ...work import spend
from . import denials
from .stack import Frame

_EFFORT = 150
"""How many candidate values one search for an ending may put before the conditions."""

Consumed = tuple["JsonState | None", bytes]
"""The state after some of the data, and the data that is left."""


class JsonState(State):
    __slots__ = ("frame",)
    frame: Frame
    is_structural: ClassVar[bool] = False

    @abstractmethod
    def consume(self, data: bytes) -> Consumed: ...

    @abstractmethod
    def proposals(self) -> Iterator[bytes]:
        """Texts that reach the end of the nearest judged value, or else of the answer."""

    @abstractmethod
    def position(self) -> Hashable | None:
        """What `key` says beside the frame."""

    def options(self) -> Iterable[bytes]:
        """Some of what could come next, for `variations`."""
        return ()

    def settled(self) -> "JsonState | None":
        """The state if the value in hand stops here. Only a number leaves that open."""
        return self

    def feed(self, data: bytes) -> "JsonState | None":
        state: JsonState | None = self
        while data and state is not None:
            state, data = state.consume(data)
        return state

    @property
    def accepting(self) -> bool:
        return False

    @property
    def has_loose_mask(self) -> bool:
        return self.frame.judge is not None

    @property
    def key(self) -> Hashable | None:
        context = self.frame.context
        position = None if context is None else self.position()
        return None if position is None else (type(self), context, position)

    @property
    def pointer(self) -> str:
        return self.frame.pointer

    @property
    def is_between_values(self) -> bool:
        return True

    @property
    def is_settled(self) -> bool:
        """A key is not, since it goes if its value is declined."""
        return False

    @property
    def ends_scalar(self) -> bool:
        state = self.settled()
        return state is not None and next(state.endings(), None) is not None

    def _scalar_at(self, start: int, written: bytes) -> Scalar:
        return Scalar(start, denials.member_start(self.frame, written[:start]), self.pointer)

    def endings(self) -> Iterator[bytes]:
        return self._endings_to(None, iter(range(_EFFORT)))

    def variations(self, effort: int) -> Iterator[bytes]:
        """Many different endings."""
        return self._vary(None, iter(range(effort)))

    def _endings_to(self, goal: Frame | None, effort: Iterator[int]) -> Iterator[bytes]:
        """Texts that finish the value at `goal`, or the answer, and pass each judge on the way."""
        if goal is not None and self.frame.level < goal.level:
            return iter([b""])
        judge = self.frame.judge
        if judge is goal or judge is None:
            return self.proposals()
        return self._past(judge, goal, effort)

    def _past(self, judge: Frame, goal: Frame | None, effort: Iterator[int]) -> Iterator[bytes]:
        """Tries the proposals, and other values only if the judge takes none of them."""
        for candidates in (self.proposals(), self._vary(judge, effort)):
            found = False
            for text in candidates:
                spend(4 + len(text) // 4)
                state = self.feed(text)
                state = state and state.settled()
                for rest in islice(state._endings_to(goal, effort), 1) if state else ():
                    found = True
                    yield text + rest
            if found:
                return

    def _vary(self, goal: Frame | None, effort: Iterator[int]) -> Iterator[bytes]:
        """Endings that leave the known ones at one point, then at two, and so on."""
        queue = deque((b"", self, text) for text in islice(self._endings_to(goal, effort), 4))
        seen = {text for _, _, text in queue}
        yield from [text for _, _, text in queue]
        while queue:
            for prefix, state in _detours(*queue.popleft(), goal):
                spend(4)
                if next(effort, None) is None:
                    return
                for text in islice(state._endings_to(goal, effort), 1):
                    if prefix + text not in seen:
                        seen.add(prefix + text)
                        queue.append((prefix, state, text))
                        yield prefix + text


def _detours(
    prefix: bytes, start: JsonState, ending: bytes, goal: Frame | None
) -> Iterator[tuple[bytes, JsonState]]:
    """Each way to leave `ending`. Changes within values come first: they add the least."""
    later: list[tuple[int, JsonState]] = []

    def leave(at: int, state: JsonState) -> Iterator[tuple[bytes, JsonState]]:
        for option in state.options():
            if not ending.startswith(option, at) and (turned := state.feed(option)):
                yield prefix + ending[:at] + option, turned

    state: JsonState | None = start
    for at in range(len(ending) + 1):
        if state is None or (goal is not None and state.frame.level < goal.level):
            break
        if state.is_structural:
            later.append((at, state))
        else:
            yield from leave(at, state)
            settled = state.settled()  # only the byte after a number shows that it has ended
            if (
                settled
                and settled.is_structural
                and (goal is None or settled.frame.level >= goal.level)
            ):
                later.append((at, settled))
        state = state.feed(ending[at : at + 1])
    yield from chain.from_iterable(leave(*stop) for stop in later)
