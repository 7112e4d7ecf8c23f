"""Notices an engine that is alive and gets nowhere, as when a GPU or a collective hangs."""

import asyncio
import time
from contextlib import suppress

from logitgate.engine.base import Engine
from logitgate.errors import EngineDownError

_BEAT_SECONDS = 1


class Heartbeat:
    def __init__(self, engine: Engine, patience: float) -> None:
        self._engine = engine
        self._patience = patience
        self._reported = 0.0
        self._asked_at: float | None = None
        """Of a question that the engine has yet to answer. It does so between steps."""

    @property
    def stuck_seconds(self) -> float:
        """Not their sum: a report may count the last step, and the silence counts the next."""
        silence = 0 if self._asked_at is None else time.monotonic() - self._asked_at
        return max(self._reported, silence)

    @property
    def is_stalled(self) -> bool:
        return self.stuck_seconds > self._patience

    async def watch(self) -> None:
        """Until it is cancelled, or the engine stops."""
        with suppress(EngineDownError):
            while True:
                self._asked_at = time.monotonic()
                self._reported = await self._engine.stuck_seconds()
                self._asked_at = None
                await asyncio.sleep(_BEAT_SECONDS)
