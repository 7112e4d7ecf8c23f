"""The answers so far, in an SQLite file beside the output. The output is written from it."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from logitgate.errors import LogitgateError

_VERSION = 1
_OPENING = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    BEGIN EXCLUSIVE;
    COMMIT;
"""
"""A second run finds it locked. A kill loses no answer, and a power cut only the last few."""
_TABLES = f"""
    BEGIN;
    CREATE TABLE facts (name TEXT PRIMARY KEY, digest TEXT NOT NULL);
    CREATE TABLE replies (row INTEGER PRIMARY KEY, reply TEXT NOT NULL);
    PRAGMA user_version = {_VERSION};
    COMMIT;
"""
_OUTPUT = "output"
_UNFINISHED = ""


def journal_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.progress")


def digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def open_journal(output: Path, may_overwrite: bool) -> Iterator["Journal"]:
    """Raises LogitgateError. A journal that has nothing to keep is removed again."""
    path, is_blank = journal_path(output), False
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as database:
            journal = Journal(database, output, may_overwrite)
            try:
                yield journal
            finally:
                is_blank = journal.is_blank
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise LogitgateError(f"another run is writing {output}") from error
        raise LogitgateError(f"cannot keep the progress in {path}: {error}") from error
    finally:
        if is_blank:
            path.unlink()


class Journal:
    def __init__(self, database: sqlite3.Connection, output: Path, may_overwrite: bool) -> None:
        self._database, self._output, self._may_overwrite = database, output, may_overwrite
        database.executescript(_OPENING)
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) == 0:
            database.executescript(_TABLES)
        elif version != _VERSION:
            raise LogitgateError(f"{journal_path(output)} is from a later release of logitgate")
        self._facts: dict[str, str] = dict(database.execute("SELECT name, digest FROM facts"))

    @property
    def count(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM replies").fetchone()[0])

    @property
    def is_blank(self) -> bool:
        return not (_OUTPUT in self._facts or self.count)

    def check_output(self) -> None:
        """Refuses to replace a file that is not as this job left it."""
        if self._may_overwrite or not (self._output.exists() and self._output.stat().st_size):
            return
        if _OUTPUT not in self._facts:
            raise LogitgateError(f"{self._output} exists. Name another file, or add --overwrite")
        if self._facts[_OUTPUT] not in (_UNFINISHED, digest_of_file(self._output)):
            message = f"{self._output} has been edited since it was written"
            raise LogitgateError(f"{message}. Move it away, or add --overwrite")

    def depend_on(self, facts: Mapping[str, Any]) -> None:
        """Refuses to mix answers that came of different inputs or requests."""
        digests = {
            name: hashlib.sha256(json.dumps(fact).encode()).hexdigest()
            for name, fact in facts.items()
        }
        changed = [
            name for name in digests if self._facts.get(name, digests[name]) != digests[name]
        ]
        if changed and self.count and not self._may_overwrite:
            raise LogitgateError(
                f"{' and '.join(changed)} changed after {self.count:,} rows of {self._output} were "
                "answered. Name another file, or add --overwrite to start again"
            )
        if changed:
            self._database.execute("DELETE FROM replies")
        for name, digest in digests.items():
            self._set(name, digest)

    @contextmanager
    def writing_output(self) -> Iterator[None]:
        self._set(_OUTPUT, _UNFINISHED)
        try:
            yield
        finally:
            if self._output.is_file():
                self._set(_OUTPUT, digest_of_file(self._output))

    def get(self, row: int) -> Any:
        found = self._database.execute("SELECT reply FROM replies WHERE row = ?", [row]).fetchone()
        return found and json.loads(found[0])

    def add(self, row: int, reply: Any) -> None:
        self._database.execute("INSERT INTO replies VALUES (?, ?)", [row, json.dumps(reply)])

    def remove(self, row: int) -> None:
        self._database.execute("DELETE FROM replies WHERE row = ?", [row])

    def _set(self, name: str, digest: str) -> None:
        self._database.execute("REPLACE INTO facts VALUES (?, ?)", [name, digest])
        self._facts[name] = digest
