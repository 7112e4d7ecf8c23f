"""A thread cannot be killed, so a validation watches the clock itself."""

import time


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def check(self, needed: float = 0) -> float:
        """The seconds left. Work that cannot be interrupted says how many it may have `needed`."""
        left = self._end - time.monotonic()
        if left <= needed:
            raise TimeoutError
        return left
