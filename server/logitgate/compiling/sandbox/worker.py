"""The processes in which trials run.

This module's own process, the fork server, loads the vocabulary and then only forks: a worker for
each socket that it is sent. So a killed worker is replaced in milliseconds. Each worker has a
parent of its own, which only waits to see how it ends.
"""

import contextlib
import gc
import os
import resource
import signal
import socket
import sys
from multiprocessing.connection import Connection

import psutil

from logitgate.compiling.summary import Summary, Trial, summarise
from logitgate.telemetry.logs import describe_fault
from logitgate_grammar import (
    ConstraintError,
    JsonSchema,
    Vocabulary,
    compile_constraint,
    limit_caches,
)

Verdict = Summary | ConstraintError | MemoryError | RuntimeError

_CACHE_BYTES = 64 << 20
_CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGSEGV)


def main(control: socket.socket) -> None:
    with Connection(os.dup(control.fileno())) as messages:
        vocabulary = messages.recv()()
    compile_constraint(JsonSchema(True), vocabulary)  # so that every worker is born warm
    gc.freeze()  # or each worker's collector would copy all the shared pages
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps them
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with Connection(descriptors[0]) as connection:
            if os.fork() == 0:
                control.close()
                _oversee(connection, vocabulary)


def _oversee(connection: Connection, vocabulary: Vocabulary) -> None:
    """Native code dies without a word at the cap on memory, so this speaks for it.

    Of a worker that was killed from outside, the server hears nothing.
    """
    try:
        for number in (signal.SIGCHLD, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        if os.fork() == 0:
            _work(connection, vocabulary)
        status = os.wait()[1]
        if os.WIFEXITED(status) or os.WTERMSIG(status) in _CRASHES:
            connection.send(MemoryError())
    finally:
        os._exit(0)


def _work(connection: Connection, vocabulary: Vocabulary) -> None:
    try:
        max_bytes, niceness = connection.recv()
        os.nice(niceness)
        _cap_memory(max_bytes)
        limit_caches(_CACHE_BYTES)
        connection.send(os.getpid())
        while True:
            connection.send(_try(connection.recv(), vocabulary))
    finally:
        os._exit(0)


def _cap_memory(max_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # native code aborts at the cap
    cap = psutil.Process().memory_info().vms + max_bytes
    with contextlib.suppress(ValueError):  # a lower one is already in force
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))


def _try(trial: Trial, vocabulary: Vocabulary) -> Verdict:
    try:
        return summarise(trial, vocabulary)
    except ConstraintError as error:
        return ConstraintError(str(error), error.pointer, error.line, error.column)
    except MemoryError:
        return MemoryError()
    except Exception as error:
        return RuntimeError(describe_fault(error))


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        main(socket.socket(fileno=int(sys.argv[1])))
    os.killpg(os.getpid(), signal.SIGKILL)  # the server is gone, and a worker may be mid-trial
