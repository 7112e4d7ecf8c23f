"""A count of work done, so that no compile and no decoding step runs on without end.

A unit is a few microseconds. Counting, unlike timing, gives the same answer on every machine.
"""

import math
import threading
from dataclasses import dataclass

from .errors import ConstraintError

MAX_COMPILE_WORK = 2_000_000
TOO_MANY_CASES = "its alternatives multiply into too many cases"


class TooInvolvedError(ConstraintError):
    pass


@dataclass(slots=True)
class _Meter:
    spent: int = 0
    uncached: int = 0
    limit: float = math.inf


class _Current(threading.local):
    def __init__(self) -> None:
        self.meter = _Meter()


_current = _Current()


class WorkLimit:
    """Within it, `spend` raises once `units` are used up, or those of an enclosing limit.

    It counts the filling of caches too, or it would bound nothing. So work that comes near the
    limit may fail where caches are cold and succeed where they are warm.
    """

    __slots__ = ("_outer", "_units")

    def __init__(self, units: int) -> None:
        self._units = units

    def __enter__(self) -> None:
        meter = _current.meter
        self._outer = meter.limit
        meter.limit = min(self._outer, meter.spent + self._units)

    def __exit__(self, *_: object) -> None:
        _current.meter.limit = self._outer


class CacheFill:
    """Work whose result is remembered, which `spent_uncached` leaves out unless it fails."""

    __slots__ = ("_before",)

    def __enter__(self) -> None:
        self._before = _current.meter.uncached

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            _current.meter.uncached = self._before


def spent_uncached() -> int:
    """It grows alike whatever is cached, so an answer may depend on it."""
    return _current.meter.uncached


def spend(units: int) -> None:
    meter = _current.meter
    meter.spent += units
    meter.uncached += units
    if meter.spent > meter.limit:
        raise TooInvolvedError(TOO_MANY_CASES)
