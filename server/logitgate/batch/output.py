"""The output file, and a watch on any file that must not change while the job runs."""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from io import FileIO
from itertools import count
from pathlib import Path

from tqdm import tqdm

from logitgate.batch.journal import Journal, digest_of_file
from logitgate.batch.tables.base import Record, WriteBytes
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


class Output:
    """It only appends, and erases only what the journal proves to be ours or a backup holds."""

    def __init__(self, path: Path, journal: Journal, may_overwrite: bool) -> None:
        """Raises LogitgateError, so that a refusal comes before any model is loaded."""
        self._path, self._journal, self._may_overwrite = path, journal, may_overwrite
        self._file: FileIO | None = None
        self._closing = ExitStack()
        self._hash, self._size = hashlib.sha256(), 0
        self._needs_backup()

    @contextmanager
    def writing(self) -> Iterator[WriteBytes]:
        """The file is left as it is until the first write, which for a workbook is at the end."""
        with self._closing:
            yield self._append
        self._journal.expect_output(self._hash.hexdigest())
        if digest_of_file(self._path) != self._hash.hexdigest():  # an edit that kept the size
            raise self._changed()

    def _append(self, data: bytes) -> None:
        file = self._file = self._file or self._take_over()
        if not self._is_in_place(file):
            raise self._changed()
        before = self._hash.hexdigest()
        self._hash.update(data)
        self._journal.expect_output(before, self._hash.hexdigest())  # a kill leaves either one
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:  # a full disk leaves part of a row, which would pass for an edit
            file.truncate(self._size)
            raise
        self._size = file.tell()

    def _take_over(self) -> FileIO:
        """It looks again, since loading a model or answering a workbook takes a long time."""
        file = self._closing.enter_context(FileIO(self._path, "a"))
        watch = FileWatch(self._path)
        if self._needs_backup():
            _back_up(self._path)
        watch.check()
        file.truncate(0)
        return file

    def _needs_backup(self) -> bool:
        """Raises LogitgateError for a file that is not as this job left it."""
        if not (self._path.exists() and self._path.stat().st_size):
            return False
        digests = self._journal.output_digests
        if digests and digest_of_file(self._path) in digests:
            return not self._journal.vouches_for_output
        if self._may_overwrite or digests == []:  # version 1, killed, and perhaps not edited
            return True
        if digests is None:
            raise LogitgateError(f"{self._path} exists. Name another file, or add --overwrite")
        message = f"{self._path} has been edited since it was written"
        raise LogitgateError(f"{message}. Move it away, or add --overwrite")

    def _is_in_place(self, file: FileIO) -> bool:
        """Many editors save by renaming a new file over the old one."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return False
        return os.path.samestat(status, os.fstat(file.fileno())) and status.st_size == self._size

    def _changed(self) -> LogitgateError:
        return LogitgateError(
            f"{self._path} was changed while the job ran, and is left as it is. The answers so far "
            "are saved. Move it away, and the same command goes on"
        )


def _back_up(path: Path) -> None:
    """A copy, so that the output keeps its permissions and any links to it."""
    names = (path.with_stem(f"{path.stem}.backup{number}") for number in count(1))
    backup = next(name for name in names if not os.path.lexists(name))
    shutil.copy2(path, backup)
    tqdm.write(f"What {path} held is now in {backup}.", sys.stderr)
