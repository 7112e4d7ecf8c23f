"""Ends every open request with one error, when the engine dies or a drain runs out of time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NoReturn, TypeVar

from logitgate.errors import LogitgateError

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

    async def race(self, shared: Future[T]) -> T:
        """The future's result, unless the interruption comes first. It is never cancelled."""
        if not shared.done():
            done = asyncio.wrap_future(shared)
            # If this request leaves, asyncio would log the failure that nobody looked at.
            done.add_done_callback(lambda _: done.exception())
            happened = asyncio.create_task(self._happened.wait())
            either: list[asyncio.Future[Any]] = [done, happened]
            try:
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            finally:
                happened.cancel()
        return shared.result() if shared.done() else await self.wait()
