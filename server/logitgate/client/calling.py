"""Sends the prompts of one Python call, and waits for all of them."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

from tqdm import tqdm

from logitgate.client.servers import Servers
from logitgate.errors import ReplyError, SomeFailedError
from logitgate.flow.tasks import each_of

T = TypeVar("T")


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """It runs on a thread of its own, since a notebook's thread already has a loop."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work)
        try:
            return thread.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)  # after an interrupt, this frees the engine


async def ask_one(servers: Servers, path: str, body: Any, read: Callable[[Any], T]) -> T:
    async with servers:
        return read(await servers.post(path, body))


async def ask_each(
    servers: Servers, path: str, bodies: Sequence[Any], read: Callable[[Any], T], progress: bool
) -> list[T]:
    """One prompt's fault waits for the other prompts, and is then raised as SomeFailedError."""
    failures: dict[int, Exception] = {}

    def read_one(place: int, reply: Any) -> Any:
        try:
            return read(reply)
        except Exception as error:  # the caller's own validators run here
            failures[place] = error

    async def ask(place: int) -> Any:
        try:
            return read_one(place, await servers.post(path, bodies[place]))
        except ReplyError as error:
            if not error.is_about_one_prompt:
                raise
            failures[place] = error
        finally:
            bar.update()

    async with servers:
        with tqdm(total=len(bodies), unit="prompt", disable=not progress) as bar:
            results = await each_of(ask, range(len(bodies)), servers.width)
    if failures:
        raise SomeFailedError(results, dict(sorted(failures.items())))
    return results
