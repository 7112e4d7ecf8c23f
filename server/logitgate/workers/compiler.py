"""A front end's side: it has a constraint compiled by the worker that will then take its steps."""

import asyncio
import logging
import pickle
from dataclasses import replace

import msgspec

from logitgate.errors import BusyError, CompileInterruptedError
from logitgate.workers.channel import HEADER_BYTES, Addresses, Tier, framed
from logitgate.workers.messages import Compile, CompileRequest, Summary

logger = logging.getLogger(__name__)

_MAX_COSTLY = 8
_ATTEMPTS = 2
_QUEUED_PER_WORKER = 4
"""The others wait here, where they hold up no answer's steps."""


class Compiler:
    def __init__(self, addresses: Addresses) -> None:
        self._addresses = addresses
        self._places = asyncio.Semaphore(_QUEUED_PER_WORKER * len(addresses.of(Tier.NEW)))
        self._costly = 0

    async def compile(self, trial: CompileRequest, is_costly: bool = False) -> Summary:
        """Raises ConstraintError. To cancel it stops work that is queued or in the sandbox.

        A trial with passages is of a constraint that has passed, and is known to be costly or not.
        """
        if not is_costly:
            async with self._places:
                if summary := await _ask(self._addresses.home(Tier.NEW, trial), trial):
                    return summary
        if trial.passages is not None:
            summary = await _insist(self._addresses.home(Tier.COSTLY, trial), trial)
            return replace(summary, is_costly=True)
        if self._costly >= _MAX_COSTLY:
            message = f"The server is already compiling {_MAX_COSTLY} costly constraints."
            raise BusyError(message, retry_after=5)
        self._costly += 1
        try:
            return await _insist(self._addresses.sandbox, trial)
        finally:
            self._costly -= 1


async def _insist(address: str, trial: CompileRequest) -> Summary:
    for _ in range(_ATTEMPTS):
        if summary := await _ask(address, trial):
            return summary
    raise CompileInterruptedError


async def _ask(address: str, trial: CompileRequest) -> Summary | None:
    """None if the worker gave up, or died."""
    try:
        reader, writer = await asyncio.open_unix_connection(address)
    except OSError as error:
        logger.error("No worker can be reached: %s", error)
        return None
    try:
        writer.write(framed(msgspec.msgpack.encode([Compile("", pickle.dumps(trial))])))
        size = int.from_bytes(await reader.readexactly(HEADER_BYTES))
        result: Summary | Exception | None = pickle.loads(await reader.readexactly(size))
    except (EOFError, ConnectionError):
        logger.warning("A worker was killed while it compiled a constraint")
        return None
    finally:
        writer.transport.abort()
    if isinstance(result, Exception):
        raise result
    return result
