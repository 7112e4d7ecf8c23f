"""Joins a request's choices into one stream, which a dead engine or a drain can end.

The choices run on, however slowly it is read.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import NoReturn, TypeVar

from logitgate.core.generation import Delta, Event, Finish
from logitgate.core.tasks import end_all, first_of
from logitgate.errors import LogitgateError, SlowClientError

T = TypeVar("T")
MAX_BACKLOG = 200_000
"""Unread events, logprobs and traced tokens, which take some tens of megabytes."""


class Interruption:
    def __init__(self) -> None:
        self._happened = asyncio.Event()
        self._make_error: Callable[[], LogitgateError] = LogitgateError

    def trigger(self, make_error: Callable[[], LogitgateError]) -> None:
        self._make_error = make_error
        self._happened.set()

    async def wait(self) -> NoReturn:
        await self._happened.wait()
        raise self._make_error()

    async def race(self, work: Awaitable[T]) -> T:
        """The work is cancelled if the request is interrupted or ends first."""
        return await first_of(work, self.wait())


async def merge(
    choices: Sequence[AsyncGenerator[Event, None]], interruption: Interruption
) -> AsyncGenerator[Event, None]:
    """Events as they come. An error in one choice, or closing the stream, ends them all."""
    backlog = _Backlog()
    tasks = [asyncio.create_task(backlog.fill(events)) for events in choices]
    tasks.append(asyncio.create_task(interruption.wait()))
    for task in tasks:
        task.add_done_callback(backlog.pass_on_error)
    try:
        unfinished = len(choices)
        while unfinished:
            event = await backlog.take()
            unfinished -= isinstance(event, Finish)
            yield event
    finally:
        await end_all(tasks)


class _Backlog:
    def __init__(self) -> None:
        self._queue: asyncio.Queue[Event | Exception] = asyncio.Queue()
        self._weight = 0

    async def fill(self, events: AsyncGenerator[Event, None]) -> None:
        async with aclosing(events):
            async for event in events:
                if self._weight > MAX_BACKLOG:
                    raise SlowClientError("The client fell too far behind the stream.")
                self._weight += _weight(event)
                self._queue.put_nowait(event)

    def pass_on_error(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._queue.put_nowait(error)

    async def take(self) -> Event:
        event = await self._queue.get()
        if isinstance(event, Exception):
            raise event
        self._weight -= _weight(event)
        return event


def _weight(event: Event) -> int:
    if not isinstance(event, Delta):
        return 1
    return 1 + len(event.trace) + sum(1 + len(logprob.top) for logprob in event.logprobs)
