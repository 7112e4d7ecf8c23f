"""A count of work done, so that no compile and no decoding step runs on without end.

A unit is a few microseconds. Counting, unlike timing, gives the same answer on every machine.
"""

import math
import threading

from .errors import ConstraintError


class TooInvolvedError(ConstraintError):
    def __init__(
        self,
        message: str = "its alternatives multiply into too many cases",
        pointer: str | None = None,
    ) -> None:
        super().__init__(message, pointer)


class _Meter(threading.local):
    spent = 0
    limit = math.inf


_meter = _Meter()


class WorkLimit:
    """Within it, `spend` raises once `units` are used up, or those of an enclosing limit."""

    __slots__ = ("_outer", "_units")

    def __init__(self, units: int) -> None:
        self._units = units

    def __enter__(self) -> None:
        self._outer = _meter.limit
        _meter.limit = min(self._outer, _meter.spent + self._units)

    def __exit__(self, *_: object) -> None:
        _meter.limit = self._outer


def spent() -> int:
    return _meter.spent


def spend(units: int) -> None:
    _meter.spent += units
    if _meter.spent > _meter.limit:
        raise TooInvolvedError
