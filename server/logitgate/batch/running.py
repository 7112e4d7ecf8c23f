"""Keeps the servers busy with a file's rows, and writes the answers in the rows' order."""

import asyncio
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tqdm import tqdm

from logitgate.batch.input_watch import InputWatch
from logitgate.batch.journal import Journal
from logitgate.batch.tables.base import Record
from logitgate.client.servers import Servers
from logitgate.errors import ReplyError
from logitgate.flow.tasks import end_all

_ROWS_AHEAD = 8
"""For each open request, so that one slow row does not idle the servers. It bounds the memory."""
_SECONDS_BETWEEN_LOGGED_BARS = 10
_MOST_WARNINGS = 20


class RowResult(NamedTuple):
    reply: Any = None
    error: str | None = None


WriteResult = Callable[[Record, RowResult], bool]
"""It says whether the row deserves a review."""


class BatchJob(Protocol):
    total: int
    facts: dict[str, Any]
    """What the answers depend on, beside the input and the model, by the words for each."""

    def records(self) -> Iterator[Record]: ...

    async def ask(self, servers: Servers, record: Record) -> RowResult: ...

    def objection_to(self, reply: Any) -> str | None: ...

    def writing(self, path: Path) -> AbstractContextManager[WriteResult]: ...


@dataclass
class Tally:
    earlier: int
    """The rows that an earlier run answered."""
    answered: int = 0
    failed: int = 0
    doubtful: int = 0


class BatchRun:
    def __init__(self, job: BatchJob, servers: Servers, journal: Journal) -> None:
        self._job, self._servers, self._journal = job, servers, journal
        self._tally = Tally(earlier=journal.count)
        self._open: deque[tuple[Record, asyncio.Task[RowResult]]] = deque()
        self._warnings: set[str] = set()
        pause = 0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOGGED_BARS
        self._bar = tqdm(
            total=job.total, initial=self._tally.earlier, unit="row", mininterval=pause, smoothing=0
        )

    async def write(self, path: Path, watch: InputWatch) -> Tally:
        watch.check()
        with self._bar, self._journal.writing_output(), self._job.writing(path) as write:
            try:
                for record in watch.checked(self._job.records()):
                    self._open.append((record, asyncio.create_task(self._result(record))))
                    if len(self._open) >= _ROWS_AHEAD * self._servers.width:
                        await self._write_first(write)
                while self._open:
                    await self._write_first(write)
            finally:
                await end_all([task for _, task in self._open])
        return self._tally

    async def _result(self, record: Record) -> RowResult:
        """A failure is not kept, so the next run tries that row again."""
        if (reply := self._saved_reply(record)) is not None:
            return RowResult(reply)
        result = RowResult(error=record.fault) if record.fault else await self._ask(record)
        if result.error is None:
            self._journal.add(record.number, result.reply)
            self._warn(result.reply.get("warnings") or [])
        self._bar.update()
        return result

    def _saved_reply(self, record: Record) -> Any:
        """The user's validators may have changed since it was saved."""
        reply = self._journal.get(record.number)
        if reply is None or self._job.objection_to(reply) is None:
            return reply
        self._journal.remove(record.number)
        self._tally.earlier -= 1
        self._bar.update(-1)
        return None

    async def _ask(self, record: Record) -> RowResult:
        try:
            return await self._job.ask(self._servers, record)
        except ReplyError as error:
            is_the_rows_own = error.status == 400 and self._journal.count  # since others passed
            if not (error.is_about_one_prompt or is_the_rows_own):
                raise
            return RowResult(error=str(error))

    async def _write_first(self, write: WriteResult) -> None:
        record, task = self._open[0]
        result = await task
        self._open.popleft()
        self._tally.doubtful += write(record, result)
        if result.error is None:
            self._tally.answered += 1
        else:
            self._tally.failed += 1
            self._say(f"Row {record.number}: {result.error}")

    def _warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            if warning not in self._warnings and len(self._warnings) < _MOST_WARNINGS:
                self._warnings.add(warning)
                self._say(f"warning: {warning}")

    def _say(self, line: str) -> None:
        """A cell's text must not reach the terminal as control codes."""
        shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
        self._bar.write(shown, sys.stderr)
