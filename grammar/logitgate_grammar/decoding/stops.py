"""Stop strings that yield to validity."""

from collections.abc import Sequence

from ..state import State


class StopWatcher:
    """Finds the first stop string before which the answer is complete."""

    def __init__(self, stops: Sequence[str], start: State) -> None:
        self._stops = [stop.encode() for stop in stops if stop]
        self._reach = max(map(len, self._stops), default=1) - 1
        self._recent = b""
        self._state = start  # the state before `_recent`
        self._offset = 0  # the bytes of text before `_recent`

    def watch(self, data: bytes) -> int | None:
        """Reads on. Returns the offset in the text at which to cut, once there is one."""
        seen = len(self._recent)
        self._recent += data
        starts = (
            start
            for start in range(len(self._recent))
            for stop in self._stops
            if start + len(stop) > seen and self._recent.startswith(stop, start)
        )
        for start in starts:
            state = self._state.feed(self._recent[:start])
            if state and state.accepting and not state.is_scaffolding(self._recent[start:]):
                return self._offset + _text_length(self._recent[:start])
        self._forget(len(self._recent) - self._reach)
        return None

    def _forget(self, count: int) -> None:
        while 0 < count < len(self._recent) and self._recent[count] & 0xC0 == 0x80:
            count -= 1
        if count > 0 and (state := self._state.feed(self._recent[:count])):
            self._state = state
            self._offset += _text_length(self._recent[:count])
            self._recent = self._recent[count:]


def _text_length(data: bytes) -> int:
    """Special tokens add no text. Their stand-ins take three bytes, which begin ED A0 to ED BF."""
    specials = sum(after[:1] >= b"\xa0" for after in data.split(b"\xed")[1:])
    return len(data) - 3 * specials
