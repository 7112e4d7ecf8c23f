"""Ends every open request with one error, when the engine dies or a drain runs out of time."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

from logitgate.errors import LogitgateError
from logitgate.flow.tasks import first_of

T = TypeVar("T")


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
