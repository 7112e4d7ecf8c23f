"""Runs work side by side or off the event loop, and leaves none running behind."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
R = TypeVar("R")
P = ParamSpec("P")
_SMALL = 8 << 10
"""Bytes that take about a millisecond. The way to a thread and back costs half of that."""


async def first_of(*rivals: Awaitable[R]) -> R:
    """The result or the error of the one that ends first. In a tie, the earlier one counts."""
    tasks = [asyncio.ensure_future(rival) for rival in rivals]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await end_all(tasks)
    return next(task for task in tasks if task in done).result()


async def each_of(work: Callable[[T], Awaitable[R]], items: Sequence[T], at_once: int) -> list[R]:
    """The results in the items' order. The first error ends all."""
    results, left = dict[int, R](), enumerate(items)

    async def worker() -> None:
        for place, item in left:
            results[place] = await work(item)

    tasks = [asyncio.create_task(worker()) for _ in range(min(at_once, len(items)))]
    try:
        await asyncio.gather(*tasks)
    finally:
        await end_all(tasks)
    return [results[place] for place in range(len(items))]


async def end_all(tasks: Sequence[asyncio.Future[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def by_size(size: int, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """For work whose time is in proportion to `size`, in bytes."""
    return (
        work(*args, **kwargs) if size <= _SMALL else await asyncio.to_thread(work, *args, **kwargs)
    )
