"""Runs further front ends beside the first, on the same port and the same engines."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import wait
from threading import Thread

from logitgate.flow.peers import Peers


@contextmanager
def running_beside(
    front_ends: Sequence[Callable[[], None]], peers: Peers, drain_seconds: float
) -> Iterator[None]:
    """Each runs in a process of its own. If one ends untold, the server has failed."""
    context = multiprocessing.get_context("spawn")
    processes = [context.Process(target=front_end, name="front-end") for front_end in front_ends]

    def watch() -> None:
        wait([process.sentinel for process in processes])
        if not peers["draining"]:
            peers.add("failed")

    for process in processes:
        process.start()
    Thread(target=watch, name="front-end-watch", daemon=True).start()
    try:
        yield
    finally:
        peers.add("draining")
        has_served = peers["ready"] == peers.front_ends
        for process in processes:
            process.join(drain_seconds if has_served else 0)
            process.kill()
