"""A worker's loop, and the sandbox that tries a slow constraint where it holds up no answer.

Lookups are answered at once, and all else takes turns.
"""

import gc
import os
import pickle
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection, wait
from time import perf_counter

import msgspec

from logitgate.core.logs import describe_fault
from logitgate.settings import Limits
from logitgate.workers.channel import Channel, ready
from logitgate.workers.constraints import QUICK_SECONDS, Constraints
from logitgate.workers.decoder import Decoder
from logitgate.workers.limits import (
    CRASHED,
    TIMED_OUT,
    Overrun,
    cap_memory,
    die_after,
    fork,
    memory_error,
    time_error,
)
from logitgate.workers.messages import (
    Close,
    Compile,
    CompileRequest,
    Dropped,
    Gain,
    Open,
    Order,
    ProcessorSpec,
    Replies,
    Reply,
    Sample,
    Verify,
)
from logitgate_grammar import Vocabulary

_TURN_SECONDS = 0.002
"""After so much work, it sends what it has and looks for lookups."""
_STUCK_SECONDS = 2
"""Neither a step nor native code can be interrupted, so a worker that is stuck in one dies."""
_MOST_MASKS = 1024
_read_orders = msgspec.msgpack.Decoder(list[Order]).decode
_NICENESS = 10
_CACHE_BYTES = 128 << 20


class _Caller(Channel):
    """An engine with its sequences, or a front end with one compile."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection)
        self.decoders: dict[str, Decoder | None] = {}
        """None until its `Open` has had its turn."""
        self.replies: list[Reply] = []
        self._places: dict[bytes, int] = {}
        self._new_masks: list[bytes] = []

    def place_of(self, mask: bytes) -> int:
        """Most masks recur, even among constraints, so each is sent once."""
        if (place := self._places.get(mask)) is None:
            place = self._places[mask] = len(self._places)
            self._new_masks.append(mask)
        return place

    def reply(self) -> None:
        kept = len(self._places) - len(self._new_masks)
        self.send(msgspec.msgpack.encode(Replies(kept, self._new_masks, self.replies)))
        self.replies, self._new_masks = [], []
        if len(self._places) > _MOST_MASKS:
            self._places = {}


class Worker:
    def __init__(
        self, vocabulary: Vocabulary, limits: Limits, cache_bytes: int, is_patient: bool
    ) -> None:
        """Unless it is patient, it gives up compiles and answers that turn out costly."""
        seconds = None if is_patient else min(QUICK_SECONDS, limits.max_compile_seconds)
        self._constraints = Constraints(vocabulary, limits, cache_bytes, seconds)
        self._is_patient = is_patient
        self._stuck_seconds = _STUCK_SECONDS + 2 * limits.max_compile_seconds * is_patient
        self._restart_watchdog: Callable[[], None] = lambda: None
        self._callers: list[_Caller] = []
        self._jobs: deque[Callable[[], None]] = deque()

    def serve(self, listener: socket.socket) -> None:
        door = _Caller(listener)
        self._restart_watchdog = partial(die_after, self._stuck_seconds)
        while True:
            if door in (callers := ready([door, *self._callers], 0 if self._jobs else None)):
                callers.remove(door)
                self.admit(listener.accept()[0])
            self._restart_watchdog()
            if not self._is_patient:
                gc.disable()  # its pauses are no fault of the work that they fall in
            self.take_turn(callers)
            gc.enable()

    def admit(self, connection: socket.socket) -> None:
        self._callers.append(_Caller(connection))

    def take_turn(self, callers: list[_Caller] | None = None) -> None:
        """`callers` are those that are ready, if that is known."""
        for caller in ready(self._callers, 0) if callers is None else callers:
            self._listen(caller)
        self._reply()
        ends = perf_counter() + _TURN_SECONDS
        while self._jobs and perf_counter() < ends:
            self._jobs.popleft()()
        self._reply()

    def _reply(self) -> None:
        for caller in self._callers:
            if caller.replies:
                caller.reply()

    def _listen(self, caller: _Caller) -> None:
        try:
            messages = caller.receive()
        except ConnectionError:
            self._callers.remove(caller)
            caller.socket.close()
            caller.decoders.clear()
            return
        for message in messages:
            for order in _read_orders(message):
                self._guarded(self._take, caller, order)

    def _take(self, caller: _Caller, order: Order) -> None:
        match order:
            case Sample() if (decoder := caller.decoders.get(order.name)) and (
                gain := decoder.look_up(order)
            ):
                self._tell(caller, decoder, gain)
            case Close():
                caller.decoders.pop(order.name, None)
            case Compile():
                self._jobs.append(partial(self._compile, caller, pickle.loads(order.trial)))
            case Open():
                caller.decoders[order.name] = None
                self._jobs.append(partial(self._guarded, self._work_on, caller, order))
            case _:
                self._jobs.append(partial(self._guarded, self._work_on, caller, order))

    def _compile(self, caller: _Caller, trial: CompileRequest) -> None:
        """A reply of None says that it would take this worker too long."""
        if caller in self._callers:
            try:
                caller.send(pickle.dumps(self._constraints.summary(trial)))
            except Overrun:
                caller.send(pickle.dumps(None))

    def _work_on(self, caller: _Caller, order: Order) -> None:
        match order, caller.decoders.get(order.name):
            case Open() as order, None if order.name in caller.decoders:
                self._open(caller, order)
            case Sample() as order, Decoder() as decoder:
                self._tell(caller, decoder, decoder.work_out(order), order)
            case Verify() as order, Decoder() as decoder:
                caller.replies.append(decoder.verify(order))

    def _open(self, caller: _Caller, order: Open) -> None:
        spec: ProcessorSpec = pickle.loads(order.spec)
        constraint = self._constraints.get(CompileRequest(spec.source_text, spec.passages))
        decoder = Decoder(order.name, spec, constraint, order.prompt, caller.place_of)
        gain = decoder.start()
        for sample in order.samples:
            self._restart_watchdog()
            gain = decoder.work_out(sample)
            if decoder.is_costly and not self._is_patient:
                raise Overrun
        if decoder.history[: len(order.history)] != order.history:
            raise ValueError("The answer has come out differently in its replay.")
        caller.decoders[order.name] = decoder
        self._tell(caller, decoder, gain, *order.samples[-1:])

    def _tell(
        self, caller: _Caller, decoder: Decoder, gain: Gain, sample: Sample | None = None
    ) -> None:
        """A draft goes first, so that it has come whenever its step's gain has."""
        if sample and (draft := decoder.draft(sample)):
            caller.replies.append(draft)
        caller.replies.append(gain)
        if gain.outcome:
            del caller.decoders[gain.name]
        elif sample and not self._is_patient and decoder.is_costly:
            self._drop(caller, gain.name)

    def _guarded(
        self, work: Callable[[_Caller, Order], None], caller: _Caller, order: Order
    ) -> None:
        try:
            work(caller, order)
        except (Overrun, MemoryError):
            self._drop(caller, order.name)
        except BaseException as error:  # a panic in native code is no Exception
            self._drop(caller, order.name, describe_fault(error))

    def _drop(self, caller: _Caller, name: str, fault: str | None = None) -> None:
        caller.decoders.pop(name, None)
        caller.replies.append(Dropped(name, fault))


def serve(listener: socket.socket, vocabulary: Vocabulary, limits: Limits) -> None:
    while True:
        with Connection(listener.accept()[0].detach()) as caller, suppress(EOFError, OSError):
            (order,) = msgspec.msgpack.decode(caller.recv_bytes(), type=list[Compile])
            _oversee(caller, pickle.loads(order.trial), vocabulary, limits)


def _oversee(
    caller: Connection, trial: CompileRequest, vocabulary: Vocabulary, limits: Limits
) -> None:
    """A trial ends when its caller leaves. Of one that was killed, the caller hears nothing."""

    def compile_() -> None:
        os.nice(_NICENESS)
        cap_memory(limits.max_compile_mib << 20)
        die_after(limits.max_compile_seconds)
        started = time.process_time()
        result = Constraints(vocabulary, limits, _CACHE_BYTES).summary(trial)
        die_after(0)
        if not isinstance(result, Exception):  # it may have come here only after a crash
            result = replace(result, is_costly=time.process_time() - started > QUICK_SECONDS / 2)
        with suppress(OSError):
            caller.send_bytes(pickle.dumps(result))

    process = fork(compile_)
    if caller in wait([caller, process.sentinel]):
        process.kill()
    process.join()
    if process.exitcode == TIMED_OUT:
        caller.send(time_error(limits))
    elif process.exitcode in CRASHED:
        caller.send(memory_error(limits))
