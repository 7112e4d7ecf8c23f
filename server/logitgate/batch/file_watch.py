"""Notices a change to a file, such as the input, whose rows find their saved answers by number."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from logitgate.batch.tables.base import Record
from logitgate.errors import LogitgateError


class FileWatch:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._first = self._stamp()

    def checked(self, records: Iterable[Record]) -> Iterator[Record]:
        """Raises LogitgateError before any record that was read from a changed file."""
        for record in records:
            self.check()
            yield record
        self.check()

    def check(self) -> None:
        if self._stamp() != self._first:
            raise LogitgateError(f"{self._path} was changed while the job ran")

    def _stamp(self) -> tuple[int, int, int]:
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
