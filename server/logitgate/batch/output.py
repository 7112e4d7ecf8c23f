"""A job's output, and the SQLite file beside it from which it is written.

The output and the input are watched, since nothing else may change them while the job runs.
"""

import hashlib
import json
import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from io import FileIO, RawIOBase
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from logitgate.errors import LogitgateError

_VERSION = 3
"""All have the same tables. Version 2 has no declined rows, and its releases cannot read one.
Version 1 also has a weaker fact about the output: see `vouches_for_output`."""
_OPENING = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    BEGIN EXCLUSIVE;
    COMMIT;
"""
"""A second run finds it locked. A kill loses no answer, and a power cut only the last few."""
_TABLES = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, digest TEXT NOT NULL)",
    "CREATE TABLE replies (row INTEGER PRIMARY KEY, reply TEXT NOT NULL)",
)
_STAMP = f"PRAGMA user_version = {_VERSION}"
_OUTPUT = "output"


def journal_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.progress")


def digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Restated(NamedTuple):
    """A fact that earlier releases saved in another form."""

    now: Any
    formerly: Any


def _digests_of(fact: Any) -> list[str]:
    """The first is the one to save."""
    versions = fact if isinstance(fact, Restated) else [fact]
    return [hashlib.sha256(json.dumps(each).encode()).hexdigest() for each in versions]


@contextmanager
def open_journal(output: Path, may_overwrite: bool) -> Iterator["Journal"]:
    """Raises LogitgateError. A journal that has nothing to keep is removed again."""
    path, is_blank = journal_path(output), False
    is_new = not os.path.lexists(path)
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as database:
            _prepare(database, path, is_new)
            journal = Journal(database, output, may_overwrite)
            try:
                yield journal
            finally:
                is_blank = journal.is_blank
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise LogitgateError(f"another run is writing {output}") from error
        if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
            raise _foreign(path) from error
        raise LogitgateError(f"cannot keep the progress in {path}: {error}") from error
    finally:
        if is_blank:
            path.unlink()


def _prepare(database: sqlite3.Connection, path: Path, is_new: bool) -> None:
    """Nothing is written to a file that was there before until it is known to be a journal."""
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    if is_new:
        database.executescript(";".join(["BEGIN", *_TABLES, _STAMP, "COMMIT"]))
    [version] = database.execute("PRAGMA user_version").fetchone()
    tables = {sql for [sql] in database.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL")}
    if not (1 <= version <= _VERSION and tables == set(_TABLES)):
        raise _foreign(path)
    database.executescript(_OPENING)


def _foreign(path: Path) -> LogitgateError:
    return LogitgateError(
        f"the progress belongs in {path}, but that file is another program's, or is from a later "
        "release of logitgate. Move it away, or name another output"
    )


class Journal:
    def __init__(self, database: sqlite3.Connection, output: Path, may_overwrite: bool) -> None:
        self._database, self._output, self._may_overwrite = database, output, may_overwrite
        self.vouches_for_output = database.execute("PRAGMA user_version").fetchone()[0] > 1
        """Version 1 has no digest after a kill, and else that of whatever a run left behind."""
        self._facts: dict[str, str] = dict(database.execute("SELECT name, digest FROM facts"))

    @property
    def count(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM replies").fetchone()[0])

    @property
    def is_blank(self) -> bool:
        return not (_OUTPUT in self._facts or self.count)

    @property
    def output_digests(self) -> list[str] | None:
        """Those that the output may have if nobody has edited it. None if no run has written it."""
        return self._facts[_OUTPUT].split() if _OUTPUT in self._facts else None

    def expect_output(self, *digests: str) -> None:
        self._set(_OUTPUT, " ".join(digests))
        if not self.vouches_for_output:
            self._database.execute(_STAMP)
            self.vouches_for_output = True

    def has_answers_for(self, facts: Mapping[str, Any]) -> bool:
        return bool(self.count) and not self._changed(facts)

    def depend_on(self, facts: Mapping[str, Any]) -> None:
        """Refuses to mix answers that came of different inputs or requests."""
        changed = self._changed(facts)
        if changed and self.count and not self._may_overwrite:
            raise LogitgateError(
                f"{' and '.join(changed)} changed after {self.count:,} rows of {self._output} were "
                "answered. Name another file, or add --overwrite to start again"
            )
        if changed:
            self._database.execute("DELETE FROM replies")
        for name, fact in facts.items():
            self._set(name, _digests_of(fact)[0])

    def get(self, row: int) -> Any:
        found = self._database.execute("SELECT reply FROM replies WHERE row = ?", [row]).fetchone()
        return found and json.loads(found[0])

    def add(self, row: int, reply: Any) -> None:
        self._database.execute("INSERT INTO replies VALUES (?, ?)", [row, json.dumps(reply)])

    def remove(self, row: int) -> None:
        self._database.execute("DELETE FROM replies WHERE row = ?", [row])

    def _changed(self, facts: Mapping[str, Any]) -> list[str]:
        known = (name for name in facts if name in self._facts)
        return [name for name in known if self._facts[name] not in _digests_of(facts[name])]

    def _set(self, name: str, digest: str) -> None:
        self._database.execute("REPLACE INTO facts VALUES (?, ?)", [name, digest])
        self._facts[name] = digest


class FileWatch:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._first = self._stamp()

    def check(self) -> None:
        if self._stamp() != self._first:
            raise LogitgateError(f"{self._path} was changed while the job ran")

    def _stamp(self) -> tuple[int, int, int]:
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


class Output(RawIOBase):
    """It only appends, and erases only what the journal proves to be ours or a backup holds."""

    def __init__(self, path: Path, journal: Journal, may_overwrite: bool) -> None:
        """Raises LogitgateError, so that a refusal comes before any model is loaded."""
        self._path, self._journal, self._may_overwrite = path, journal, may_overwrite
        self._file: FileIO | None = None
        self._closing = ExitStack()
        self._hash, self._size = hashlib.sha256(), 0
        self._needs_backup()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The file is left as it is until the first write, which for a workbook is at the end."""
        with self._closing:
            yield
        self._journal.expect_output(self._hash.hexdigest())
        if digest_of_file(self._path) != self._hash.hexdigest():  # an edit that kept the size
            raise self._changed()

    def write(self, data: Any) -> int:
        file = self._file = self._file or self._take_over()
        if not self._is_in_place(file):
            raise self._changed()
        before = self._hash.hexdigest()
        self._hash.update(data)
        self._journal.expect_output(before, self._hash.hexdigest())  # a kill leaves either one
        written = 0
        try:
            while written < len(data):
                written += file.write(data[written:])
        except OSError:  # a full disk leaves part of a row, which would pass for an edit
            file.truncate(self._size)
            raise
        self._size = file.tell()
        return written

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
