"""Keeps the servers busy with a file's rows, and writes the answers in the rows' order."""

import asyncio
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from io import RawIOBase
from typing import Any, NamedTuple, Protocol, Self

from tqdm import tqdm

from logitgate.batch.output import FileWatch, Journal, Output
from logitgate.batch.tables.base import Record
from logitgate.client.servers import Servers
from logitgate.core.tasks import end_all
from logitgate.errors import LogitgateError, OverruledError, ReplyError

_ROWS_AHEAD = 8
"""For each open request, so that one slow row does not idle the servers. It bounds the memory."""
_SECONDS_BETWEEN_LOGGED_BARS = 10
_MOST_WARNINGS = 20
_DECLINED = "declined"
"""The key that tells a saved decline from a saved reply."""


class Models(NamedTuple):
    base: str
    adapters: list[str]
    """Only those that the job's requests name."""

    def answering(self, asked: Any) -> str:
        """A server takes a name that it lacks for its base model's."""
        return str(asked) if asked in self.adapters else self.base

    def __str__(self) -> str:
        return " with ".join([self.base, *self.adapters])


async def models_in_use(servers: Servers, asked: Collection[str]) -> Models:
    """Raises LogitgateError unless the servers agree."""
    listings = await servers.list_each("/v1/models")
    first, *_ = found = [
        Models(base, sorted(name for name in adapters if name in asked))
        for base, *adapters in listings
    ]
    for url, models in zip(servers.urls, found, strict=True):
        if models != first:
            raise LogitgateError(f"{url} serves {models}, and not {first}")
    return first


class RowResult(NamedTuple):
    reply: Any = None
    error: str | None = None
    is_declined: bool = False
    """The schema cannot hold a value in the row. A rerun would only repeat that."""

    @classmethod
    def failure(cls, error: ReplyError, reply: Any = None) -> Self:
        return cls(reply, str(error), error.code == OverruledError.code)


WriteResult = Callable[[Record, RowResult], bool]
"""It says whether the row deserves a review."""


class BatchJob(Protocol):
    total: int
    facts: dict[str, Any]
    """What the answers depend on, beside the input and the model, by the words for each."""
    models: set[str]
    """The names that its requests give."""
    flaw: str | None
    """Why it must not begin. A release that did not see the flaw may have begun it all the same."""

    def records(self) -> Iterator[Record]: ...

    async def ask(self, servers: Servers, record: Record) -> RowResult: ...

    def objection_to(self, reply: Any) -> str | None: ...

    def models_of(self, record: Record, reply: Any) -> tuple[Any, Any]:
        """The one that the request names and the one that the reply names, or None for either."""

    def writing(self, output: RawIOBase) -> AbstractContextManager[WriteResult]: ...


@dataclass
class Tally:
    earlier: int = 0
    """The rows that an earlier run answered."""
    answered: int = 0
    failed: int = 0
    declined: int = 0
    """Of those that failed."""
    doubtful: int = 0


class BatchRun:
    def __init__(self, job: BatchJob, servers: Servers, models: Models, journal: Journal) -> None:
        self._job, self._servers, self._models, self._journal = job, servers, models, journal
        self._tally = Tally()
        self._open: deque[tuple[Record, asyncio.Task[RowResult]]] = deque()
        self._warnings: set[str] = set()
        pause = 0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOGGED_BARS
        self._bar = tqdm(
            total=job.total, initial=journal.count, unit="row", mininterval=pause, smoothing=0
        )

    async def write(self, output: Output, watch: FileWatch) -> Tally:
        watch.check()
        with self._bar, output.writing(), self._job.writing(output) as write:
            try:
                for record in self._job.records():
                    watch.check()  # before any record that was read from a changed file
                    self._open.append((record, asyncio.create_task(self._result(record))))
                    if len(self._open) >= _ROWS_AHEAD * self._servers.width:
                        await self._write_first(write)
                watch.check()
                while self._open:
                    await self._write_first(write)
            finally:
                await end_all([task for _, task in self._open])
        return self._tally

    async def _result(self, record: Record) -> RowResult:
        """Answers and declines are kept. The next run tries any other row again."""
        if saved := self._saved(record):
            return saved
        result = RowResult(error=record.fault) if record.fault else await self._ask(record)
        if result.is_declined:
            self._journal.add(record.number, {_DECLINED: result.error, "reply": result.reply})
        elif result.error is None:
            if mismatch := self._model_mismatch(record, result.reply):
                raise LogitgateError(
                    f"a server has changed its model: {mismatch}. That answer was not kept. Serve "
                    "the job's model again, and the same command goes on"
                )
            self._journal.add(record.number, result.reply)
            self._warn(result.reply.get("warnings") or [])
        self._bar.update()
        return result

    def _saved(self, record: Record) -> RowResult | None:
        """The user's validators may have changed since it was saved."""
        if (reply := self._journal.get(record.number)) is None:
            return None
        if _DECLINED in reply:
            return RowResult(reply["reply"], reply[_DECLINED], is_declined=True)
        if mismatch := self._model_mismatch(record, reply):  # version 1 saved any model's
            self._warn([f"Some rows are asked again, since {mismatch}."])
        elif self._job.objection_to(reply) is None:
            self._tally.earlier += 1
            return RowResult(reply)
        self._journal.remove(record.number)
        self._bar.update(-1)
        return None

    def _model_mismatch(self, record: Record, reply: Any) -> str | None:
        """Each reply is checked, since a server can restart unseen between two requests."""
        asked, answered = self._job.models_of(record, reply)
        due = self._models.answering(asked)
        return None if answered in (due, None) else f"{answered} answered in place of {due}"

    async def _ask(self, record: Record) -> RowResult:
        try:
            return await self._job.ask(self._servers, record)
        except ReplyError as error:
            is_the_rows_own = error.status == 400 and self._journal.count  # since others passed
            if not (error.is_about_one_prompt or is_the_rows_own):
                raise
            return RowResult.failure(error)

    async def _write_first(self, write: WriteResult) -> None:
        record, task = self._open[0]
        result = await task
        self._open.popleft()
        self._tally.doubtful += write(record, result)
        if result.error is None:
            self._tally.answered += 1
        else:
            self._tally.failed += 1
            self._tally.declined += result.is_declined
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
