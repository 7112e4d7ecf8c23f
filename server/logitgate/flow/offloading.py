"""Keeps long work off the event loop, and short work on it."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_SMALL = 8 << 10
"""Bytes that take about a millisecond. The way to a thread and back costs half of that."""


async def by_size(size: int, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """For work whose time is in proportion to `size`, in bytes."""
    return (
        work(*args, **kwargs) if size <= _SMALL else await asyncio.to_thread(work, *args, **kwargs)
    )
