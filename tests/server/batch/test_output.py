"""No run destroys what a person typed, another program's file, or an earlier release's answers."""

import errno
import hashlib
import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from openpyxl import Workbook
from pydantic import TypeAdapter

from logitgate.batch.output import Journal
from logitgate.client.servers import Servers
from tests.server.batch.helpers import (
    REQUESTS,
    labelled_words,
    read_rows,
    stalled_job,
    write_requests,
    write_words,
)
from tests.server.helpers import wait_until
from tests.server.scripted import MODEL

OUT = Path("out.csv")
PROGRESS = Path("out.csv.progress")
BACKUP = Path("out.backup1.csv")


def save_by_rename():
    Path("saving").write_bytes(OUT.read_bytes().replace(b"word", b"MINE"))
    Path("saving").replace(OUT)


EDITS = {
    "by rename": save_by_rename,
    "in place": lambda: OUT.write_bytes(OUT.read_bytes().replace(b"word", b"MINE too")),
    "same size": lambda: OUT.write_bytes(OUT.read_bytes().replace(b"word", b"MINE")),
    "appended": lambda: OUT.write_bytes(OUT.read_bytes() + b"MINE\r\n"),
}


def before_call(monkeypatch, method, number, act):
    """Acts on the job's own thread, so the moment is exact."""
    calls, original = [], getattr(Servers, method)

    async def call(*arguments):
        calls.append(arguments)
        if len(calls) == number:
            act()
        return await original(*arguments)

    monkeypatch.setattr(Servers, method, call)


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_during_a_run_is_kept_and_reported(batch, monkeypatch, edit):
    write_words(20)
    before_call(monkeypatch, "send", 12, edit)
    status, said = batch("--concurrency=1")
    assert status == 1 and "out.csv was changed while the job ran" in said and "Wrote" not in said
    assert "has been edited" in batch()[1] and "MINE" in OUT.read_text()
    OUT.rename("mine.csv")
    status, said = batch()
    assert (status, read_rows()) == (0, labelled_words(20)) and "in an earlier run" in said


def test_an_output_that_is_moved_during_a_run_stops_it(batch, monkeypatch):
    write_words(20)
    before_call(monkeypatch, "send", 12, lambda: OUT.rename("mine.csv"))
    assert "out.csv was changed" in batch("--concurrency=1")[1]


def test_an_edit_while_the_model_loads_is_kept(batch, monkeypatch):
    write_words(2)
    batch()
    before_call(monkeypatch, "list_each", 1, save_by_rename)
    assert "has been edited" in batch()[1] and "MINE" in OUT.read_text()


def test_a_workbook_that_is_saved_during_a_run_is_kept(batch, monkeypatch):
    book = Workbook()
    for row in (["text"], ["a"]):
        book.active.append(row)
    book.save("in.xlsx")
    before_call(monkeypatch, "send", 1, lambda: Path("out.xlsx").write_text("MINE"))
    assert batch(source="in.xlsx")[0] == 1 and Path("out.xlsx").read_text() == "MINE"
    Path("out.xlsx").unlink()
    for _ in range(2):
        assert "1 answered (1 in an earlier run)" in batch(source="in.xlsx")[1]


def test_an_edit_after_a_kill_is_kept(batch, client, engine):
    write_words(60)
    with stalled_job(engine, client.url) as process:
        process.kill()
    wait_until(lambda: engine.running == 0)
    engine.reset()
    EDITS["appended"]()
    assert "has been edited" in batch()[1] and "MINE" in OUT.read_text()


def test_a_stop_just_before_a_row_is_written_is_no_edit(batch, monkeypatch):
    def expect_output(journal, *digests, expect=Journal.expect_output):
        expect(journal, *digests)
        if len(read_rows()) == 2:
            raise KeyboardInterrupt

    write_words(3)
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "expect_output", expect_output)
        assert batch()[0] == 130
    assert (batch()[0], read_rows()) == (0, labelled_words(3))


def test_half_a_row_on_a_full_disk_is_no_edit(batch, monkeypatch):
    class SmallDisk(io.FileIO):
        def write(self, data):
            if self.tell() == 30:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[: 30 - self.tell()])

    write_words(3)
    with monkeypatch.context() as patch:
        patch.setattr("logitgate.batch.output.FileIO", SmallDisk)
        assert "out.csv: No space left" in batch()[1]
    assert (batch()[0], read_rows()) == (0, labelled_words(3))


def test_overwrite_keeps_a_backup_of_all_that_is_not_the_jobs_own(batch):
    write_words(2)
    for text in ("first", "second"):
        OUT.write_text(text)
        status, said = batch("--overwrite")
        assert (status, read_rows()) == (0, labelled_words(2)) and "now in out.backup" in said
    batch("--overwrite")
    assert [path.read_text() for path in sorted(Path().glob("*backup*"))] == ["first", "second"]


def run_sql(script, path=PROGRESS):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


FOREIGN = {
    "SQLite": lambda: run_sql("CREATE TABLE notes (text); INSERT INTO notes VALUES ('mine')"),
    "our version": lambda: run_sql("CREATE TABLE facts (name, digest); PRAGMA user_version = 1"),
    "no tables": lambda: run_sql("PRAGMA application_id = 7"),
    "later release": lambda: run_sql(f"{VERSION_1}; PRAGMA user_version = 4"),
    "text": lambda: PROGRESS.write_text("42 of 100 done"),
    "one byte": lambda: PROGRESS.write_text("7"),
    "empty": PROGRESS.touch,
}


@pytest.mark.parametrize("make", FOREIGN.values(), ids=FOREIGN)
def test_another_file_in_the_place_of_the_progress_is_left_alone(batch, make):
    write_words(1)
    make()
    content = PROGRESS.read_bytes()
    status, said = batch("--overwrite")
    assert status == 1 and "another program's, or is from a later release" in said
    assert PROGRESS.read_bytes() == content and list(Path().glob("out*")) == [PROGRESS]


VERSION_1 = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE facts (name TEXT PRIMARY KEY, digest TEXT NOT NULL);
    CREATE TABLE replies (row INTEGER PRIMARY KEY, reply TEXT NOT NULL);
    PRAGMA user_version = 1
"""
FACTS_OF_VERSION_1 = {
    "the input": "1bbd54d605440fbc18a8e952195193ceec0a403bde20301d7b81dd55adde6733",
    "the prompt": "a3eef11d2289135883e95a31076cb2ba04aacc4c893a8e367c02c9044ef9b8b3",
    "the schema or the question, or an option,": (
        "8bf8caafb61bd1cbf4fe13791e35e975df4e54777b53772ab35e46e25dd8a08c"
    ),
    "the model in --extra-body": (
        "74234e98afe7498fb5daf1f36ac2d78acc339464f950703b8c019892f982b90b"
    ),
    "the model": "8c49c1e9751207056c0630dd4d394335f496591c6c66aaea3388cfeb5da29c85",
}
"""As it saved them for `write_words(3)` and the `batch` fixture's flags."""


def save_as_version_1(path, facts, replies):
    run_sql(VERSION_1, path)
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany("INSERT INTO facts VALUES (?, ?)", facts.items())
        rows = [(row, json.dumps(reply)) for row, reply in replies.items()]
        database.executemany("INSERT INTO replies VALUES (?, ?)", rows)


def reply_of(word, model=MODEL):
    message = {"content": json.dumps({"word": word})}
    return {"model": model, "choices": [{"message": message, "finish_reason": "stop"}]}


@pytest.mark.parametrize(
    "digest", ["", hashlib.sha256(b"MINE").hexdigest()], ids=["killed", "edited during its run"]
)
def test_a_job_of_version_1_goes_on_and_its_output_is_kept(batch, engine, digest):
    write_words(3)
    OUT.write_text("MINE")
    replies = {2: reply_of("saved"), 3: reply_of("too")}
    save_as_version_1(PROGRESS, FACTS_OF_VERSION_1 | {"output": digest}, replies)
    for _ in range(2):
        assert batch()[0] == 0 and [row[2] for row in read_rows()[1:]] == ["saved", "too", "w2"]
    assert len(engine.jobs) == 1
    assert list(Path().glob("*backup*")) == [BACKUP] and BACKUP.read_text() == "MINE"
    with closing(sqlite3.connect(PROGRESS)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (3,)


def test_a_job_of_version_2_goes_on_and_gains_the_review_column(batch, engine):
    write_words(3)
    OUT.write_text("id,text,word,error\n000,w0,w0,\n")
    facts = FACTS_OF_VERSION_1 | {"output": hashlib.sha256(OUT.read_bytes()).hexdigest()}
    save_as_version_1(PROGRESS, facts, {2: reply_of("w0")})
    run_sql("PRAGMA user_version = 2")
    assert batch()[0] == 0 and read_rows() == labelled_words(3)
    assert len(engine.jobs) == 2 and not BACKUP.exists()


def test_a_job_that_began_with_pydantics_own_schema_keeps_what_its_class_takes(batch, engine):
    write_words(2)
    Path("models.py").write_text("Stock = dict[int, int]")
    Path("a.json").write_text(json.dumps(TypeAdapter(dict[int, int]).json_schema()))
    engine.script = '{"1": 1}'
    assert batch(schema="a.json")[0] == 0  # the same request as an earlier release made
    run_sql(r"""UPDATE replies SET reply = replace(reply, '\"1\"', '\"a\"') WHERE row = 3""")
    engine.script = '{"2": 2}'
    assert batch(schema="models.py:Stock")[0] == 0
    assert [row[2] for row in read_rows()[1:]] == ['{"1": 1}', '{"2": 2}']


def test_answers_that_version_1_took_from_another_model_are_asked_again(batch):
    write_words(3)
    replies = {2: reply_of("saved"), 3: reply_of("stray", "other")}
    save_as_version_1(PROGRESS, FACTS_OF_VERSION_1, replies)
    status, said = batch()
    assert status == 0 and "asked again, since other answered" in said
    assert [row[2] for row in read_rows()[1:]] == ["saved", "w1", "w2"]


def test_a_job_that_version_1_began_with_a_repeated_custom_id_is_finished(batch):
    write_requests(*[{"custom_id": "a"}] * 2)
    replies = {1: {"status_code": 200, "body": reply_of("saved")}}
    save_as_version_1("out.jsonl.progress", {}, replies)
    status, said = batch(**REQUESTS)
    assert status == 0 and "both have the custom_id" in said and "(1 in an earlier run)" in said
