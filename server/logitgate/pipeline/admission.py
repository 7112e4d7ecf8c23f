"""The bounded queue of all front ends.

Each answer that a request asks for takes a place until the request ends.
"""

import math
import multiprocessing
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal, TypeVar, get_args

from logitgate.core.metrics import Metrics
from logitgate.errors import BusyError, RequestError

_CONTEXT = multiprocessing.get_context("spawn")
Count = Literal["open_answers", "ready", "draining", "failed"]
_COUNTS = get_args(Count)
T = TypeVar("T")
_LONGEST_RETRY = 60
"""The OpenAI SDK does not retry at all when told to wait much longer."""


class SharedState:
    """It can be passed to a spawned process. A lone front end has one too."""

    def __init__(self, front_ends: int = 1) -> None:
        self.front_ends = front_ends
        self._counts = _CONTEXT.RawArray("q", len(_COUNTS))
        self._lock = _CONTEXT.Lock() if front_ends > 1 else None

    def __getitem__(self, name: Count) -> int:
        return int(self._counts[_COUNTS.index(name)])

    def add(self, name: Count, amount: int = 1, most: float = math.inf) -> bool:
        """Does nothing if the count would exceed `most`."""
        # A front end that was killed holding the lock must not hang the others. They end anyway.
        is_locked = self._lock is not None and self._lock.acquire(timeout=1)
        if fits := self[name] + amount <= most:
            self._counts[_COUNTS.index(name)] += amount
        if self._lock and is_locked:
            self._lock.release()
        return fits


@dataclass(eq=False)
class Ticket:
    admission: "Admission"
    tenant: bytes
    """The digest of the caller's API key, or nothing if all callers share the prefix cache."""
    places: int = 0

    def reserve(self, answers: int, param: str = "n") -> None:
        """Makes room for all the answers of its request, once their number is known."""
        self.admission._resize(self, answers, param)

    def collect(self, results: Iterable[T]) -> list[T]:
        """Stops once the request has ended, since the thread that runs it cannot be cancelled."""
        return list(takewhile(lambda _: self.places, results))


class Admission:
    """Belongs to the event loop's thread. The capacity is that of all front ends together."""

    def __init__(self, capacity: int, metrics: Metrics, shared: SharedState) -> None:
        self._capacity = capacity
        self._shared = shared
        self._gauge = metrics.open_answers
        self._departures: deque[float] = deque(maxlen=32)
        metrics.max_open_answers.set(capacity)

    @contextmanager
    def enter(self, tenant: bytes) -> Iterator[Ticket]:
        """Gives a request one place, or raises BusyError."""
        ticket = Ticket(self, tenant)
        self._resize(ticket, 1)
        try:
            yield ticket
        finally:
            self._shared.add("open_answers", -ticket.places)
            self._gauge.dec(ticket.places)
            ticket.places = 0
            self._departures.append(time.monotonic())

    def _resize(self, ticket: Ticket, places: int, param: str | None = None) -> None:
        limit = f"{self._capacity:,} open answers (max_open_answers)"
        if places > self._capacity:
            message = f"The request asks for {places} answers, above the limit of {limit}."
            raise RequestError(message, param=param, code="limit_exceeded")
        if not self._shared.add("open_answers", places - ticket.places, self._capacity):
            raise BusyError(f"The server is at its limit of {limit}.", self._retry_after())
        self._gauge.inc(places - ticket.places)
        ticket.places = places

    def _retry_after(self) -> int:
        """The recent time between two requests' ends, which is when a place comes free."""
        if len(self._departures) < 2:
            return 1
        interval = (self._departures[-1] - self._departures[0]) / (len(self._departures) - 1)
        return min(max(math.ceil(interval), 1), _LONGEST_RETRY)
