"""The answers so far, in an SQLite file beside the output. The output is written from it."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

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
    forms = fact if isinstance(fact, Restated) else [fact]
    return [hashlib.sha256(json.dumps(form).encode()).hexdigest() for form in forms]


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
        self._version: int = database.execute("PRAGMA user_version").fetchone()[0]
        self._facts: dict[str, str] = dict(database.execute("SELECT name, digest FROM facts"))

    @property
    def vouches_for_output(self) -> bool:
        """Version 1 has no digest after a kill, and else that of whatever a run left behind."""
        return self._version > 1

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
        if self._version < _VERSION:
            self._database.execute(_STAMP)
            self._version = _VERSION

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
