"""Caps on a process's time and memory. Time is the processor's, so a busy machine trips none."""

import multiprocessing
import resource
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import TypeVar

import psutil

T = TypeVar("T")

TIMED_OUT = -signal.SIGVTALRM
CRASHED = -signal.SIGABRT, -signal.SIGBUS, -signal.SIGILL, -signal.SIGSEGV
"""Exit statuses. Native code dies without a word at the cap on memory."""


class Overrun(BaseException):
    """No Exception, so that nothing on its way takes it for a fault of its own."""


def fork(work: Callable[[], None]) -> BaseProcess:
    (process := multiprocessing.get_context("fork").Process(target=work)).start()
    return process


def cap_memory(more_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    cap = psutil.Process().memory_info().vms + more_bytes
    with suppress(ValueError):  # a lower one is already in force
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))


def die_after(seconds: float) -> None:
    """Even within native code. With 0, it lives on."""
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)


def within(seconds: float | None, work: Callable[[], T]) -> T:
    """Overrun can be raised at any point of the work, so nothing that it was making may be kept."""
    is_over = False

    def interrupt(*_: object) -> None:
        if not is_over:
            raise Overrun

    if seconds is None:
        return work()
    signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds, seconds)  # again, if a finaliser swallows it
    try:
        return work()
    finally:
        is_over = True
        signal.setitimer(signal.ITIMER_PROF, 0)
