"""Loads the vocabulary and then only forks, so that a dead worker is replaced in milliseconds."""

import gc
import os
import pickle
import shutil
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import wait

from logitgate.workers.channel import Tier
from logitgate.workers.limits import cap_memory, fork
from logitgate.workers.pool import Setup
from logitgate.workers.worker import Worker, serve
from logitgate_grammar import (
    Input,
    JsonSchema,
    Respelling,
    Source,
    SqlQuery,
    Vocabulary,
    compile_constraint,
)
from logitgate_grammar.constraint import RECURSION_LIMIT
from logitgate_grammar.masks.rows import allowed_tokens, as_row

_SERVER = 0
"""Standard input, which ends when the server does."""
_NICENESS = {Tier.HOT: 0, Tier.NEW: 5, Tier.COSTLY: 10}
_NEW_OBJECTS_PER_COLLECTION = 50_000
"""At Python's 700, the collector goes over a one-off constraint many times during its answer."""


def main() -> None:
    setup: Setup = pickle.load(sys.stdin.buffer)
    vocabulary = setup.load_vocabulary()
    sys.setrecursionlimit(RECURSION_LIMIT)  # alike in all workers, which replay each other
    _warm_up(vocabulary)
    gc.freeze()  # or each worker's collector would copy all the shared pages
    gc.set_threshold(_NEW_OBJECTS_PER_COLLECTION, 5)
    try:
        _keep_running(_jobs(setup, vocabulary))
        shutil.rmtree(setup.addresses.folder, ignore_errors=True)  # the server was killed outright
    finally:
        os.killpg(0, signal.SIGKILL)  # after a fault, Python would wait for the workers for ever


def _keep_running(jobs: list[Callable[[], None]]) -> None:
    children = {fork(work): work for work in jobs}
    while _SERVER not in wait([_SERVER, *(child.sentinel for child in children)]):
        for child in [child for child in children if not child.is_alive()]:
            work = children.pop(child)
            children[fork(work)] = work


def _warm_up(vocabulary: Vocabulary) -> None:
    """Builds the tables that take long at their first use, for which a request would be blamed."""
    strings = [{"format": name} for name in ("uri", "iri", "email")] + [{"x-quote": True}]
    sources: list[Source] = [JsonSchema({"type": "string", **string}) for string in strings]
    for source in [*sources, SqlQuery("CREATE TABLE t (a)")]:
        constraint = compile_constraint(source, vocabulary)
        processor = constraint.quoting("a b").processor(99, respelling=Respelling(99, Input()))
        processor.start()
        processor.advance(int(allowed_tokens(as_row(processor.mask()))[-1]))


def _jobs(setup: Setup, vocabulary: Vocabulary) -> list[Callable[[], None]]:
    listeners = {name: socket.socket(fileno=number) for name, number in setup.listeners.items()}

    def work(tier: Tier, address: str) -> None:
        cache_bytes = setup.cache_bytes // len(Tier) // len(setup.addresses.of(tier))
        os.nice(_NICENESS[tier])
        cap_memory(2 * cache_bytes + (setup.limits.max_compile_mib << 20))
        worker = Worker(vocabulary, setup.limits, cache_bytes, is_patient=tier == Tier.COSTLY)
        worker.serve(listeners[address])

    jobs: list[Callable[[], None]] = [
        partial(serve, listeners[setup.addresses.sandbox], vocabulary, setup.limits)
    ]
    return jobs + [partial(work, tier, each) for tier in Tier for each in setup.addresses.of(tier)]


if __name__ == "__main__":
    main()
