"""A count of work done, so that no compile and no decoding step runs on without end.

A unit is a few microseconds. Counting, unlike timing, gives the same answer on every machine.
A host that shares its thread among many answers can also have long work pause. That changes when
a result is ready, and never what it is.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from .errors import ConstraintError

T = TypeVar("T")

MAX_COMPILE_WORK = 2_000_000
_UNITS_BETWEEN_PAUSES = 24


class TooInvolvedError(ConstraintError):
    def __init__(
        self,
        message: str = "its alternatives multiply into too many cases",
        pointer: str | None = None,
    ) -> None:
        super().__init__(message, pointer)


class WorkHost(Protocol):
    """While work is paused, no other work may begin on the same constraint."""

    def pause(self) -> None:
        """Called every fraction of a millisecond. It may do other things before it returns."""

    def run_native(self, call: Callable[[], T]) -> T:
        """Makes a call that cannot pause, and that may be made in another thread."""


@dataclass(slots=True)
class _Meter:
    host: WorkHost | None = None
    spent: int = 0
    limit: float = math.inf
    until_pause: int = _UNITS_BETWEEN_PAUSES
    is_repeatable: bool = False


class _Current(threading.local):
    def __init__(self) -> None:
        self.meter = _Meter()


_current = _Current()


class WorkLimit:
    """Within it, `spend` raises once `units` are used up, or those of an enclosing limit."""

    __slots__ = ("_outer", "_units")

    def __init__(self, units: int) -> None:
        self._units = units

    def __enter__(self) -> None:
        meter = _current.meter
        self._outer = meter.limit
        meter.limit = min(self._outer, meter.spent + self._units)

    def __exit__(self, *_: object) -> None:
        _current.meter.limit = self._outer


def spent() -> int:
    return _current.meter.spent


def spend(units: int) -> None:
    meter = _current.meter
    meter.spent += units
    if meter.spent > meter.limit:
        raise TooInvolvedError
    if meter.host:
        toil(units)


def toil(units: int) -> None:
    """Work that no limit judges, because how much it takes depends on what is cached."""
    meter = _current.meter
    if meter.host:
        meter.until_pause -= units
        if meter.until_pause < 0:
            meter.until_pause = _UNITS_BETWEEN_PAUSES
            _aside(meter.host.pause)


def native(call: Callable[[], T]) -> T:
    """Foreign code, which may take long and cannot count its work."""
    host = _current.meter.host
    return _aside(lambda: host.run_native(call)) if host else call()


def hosted(work: Callable[[], T], host: WorkHost) -> T:
    return _under(_Meter(host), work)


def _aside(call: Callable[[], T]) -> T:
    """Whatever the thread does meanwhile is no part of the work at hand."""
    return _under(_Meter(), call)


def _under(meter: _Meter, call: Callable[[], T]) -> T:
    outer, _current.meter = _current.meter, meter
    try:
        return call()
    finally:
        _current.meter = outer


@contextmanager
def repeatably() -> Iterator[None]:
    """Within it, searches take no hints from earlier ones, so every process finds the same."""
    meter = _current.meter
    outer, meter.is_repeatable = meter.is_repeatable, True
    try:
        yield
    finally:
        meter.is_repeatable = outer


def is_repeatable() -> bool:
    return _current.meter.is_repeatable
