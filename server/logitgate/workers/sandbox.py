"""Tries constraints that are slow to compile, each in a process that hosts no one's answers."""

import os
import pickle
import socket
import time
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait

import msgspec

from logitgate.compiling.limits import memory_error, time_error
from logitgate.compiling.summary import Trial
from logitgate.settings import Limits
from logitgate.workers import caps
from logitgate.workers.constraints import QUICK_SECONDS, Constraints
from logitgate.workers.messages import Compile
from logitgate_grammar import Vocabulary

_NICENESS = 10
_CACHE_BYTES = 128 << 20


def serve(listener: socket.socket, vocabulary: Vocabulary, limits: Limits) -> None:
    while True:
        with Connection(listener.accept()[0].detach()) as caller, suppress(EOFError, OSError):
            (order,) = msgspec.msgpack.decode(caller.recv_bytes(), type=list[Compile])
            _oversee(caller, pickle.loads(order.trial), vocabulary, limits)


def _oversee(caller: Connection, trial: Trial, vocabulary: Vocabulary, limits: Limits) -> None:
    """A trial ends when its caller leaves. Of one that was killed, the caller hears nothing."""

    def compile_() -> None:
        os.nice(_NICENESS)
        caps.cap_memory(limits.max_compile_mib << 20)
        caps.die_after(limits.max_compile_seconds)
        started = time.process_time()
        verdict = Constraints(vocabulary, limits, _CACHE_BYTES).summary(trial)
        caps.die_after(0)
        if not isinstance(verdict, Exception):  # it may have come here only after a crash
            verdict = replace(verdict, is_costly=time.process_time() - started > QUICK_SECONDS / 2)
        with suppress(OSError):
            caller.send_bytes(pickle.dumps(verdict))

    process = caps.fork(compile_)
    if caller in wait([caller, process.sentinel]):
        process.kill()
    process.join()
    if process.exitcode == caps.TIMED_OUT:
        caller.send(time_error(limits))
    elif process.exitcode in caps.CRASHED:
        caller.send(memory_error(limits))
