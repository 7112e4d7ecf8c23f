"""`logitgate batch`, on the scripted engine."""

import json
import os
import signal
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from logitgate.batch.tables.delimited import DelimitedTable
from logitgate.cli import main
from logitgate.client.servers import Servers
from tests.server.batch.helpers import (
    REQUESTS,
    WORD,
    labelled_words,
    read_rows,
    stalled_job,
    write_requests,
    write_words,
)
from tests.server.helpers import HELLO, STORY, wait_until
from tests.server.scripted import MODEL

MODELS = """
from __future__ import annotations
from pydantic import BaseModel, Field, field_validator

class Word(BaseModel):
    text: str = Field(json_schema_extra={"x-quote": True})
    inner: Inner | None = None

    @field_validator("text")
    def not_the_second(cls, text):
        assert text != "w1", "it is the second"
        return text

class Inner(BaseModel):
    size: int
"""


def test_rows_keep_their_order_and_text(batch):
    write_words(40)
    status, said = batch("--concurrency", "3")
    assert (status, read_rows()) == (0, labelled_words(40))
    assert "40/40" in said and "Wrote 40 rows to out.csv: 40 answered, 0 failed." in said


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "Ctrl-C"])
def test_a_stopped_job_goes_on_with_no_row_lost_or_asked_twice(batch, client, engine, stop):
    write_words(60)
    with stalled_job(engine, client.url) as process:
        status, said = batch()
        process.send_signal(stop)
        assert (status, said) == (1, "logitgate: another run is writing out.csv\n")
        assert stop == signal.SIGKILL or "of 60 rows answered" in process.stderr.read()
    wait_until(lambda: engine.running == 0)
    answered = len(engine.jobs) - 2
    engine.reset()
    status, said = batch()
    assert (status, read_rows()) == (0, labelled_words(60))
    assert len(engine.jobs) == 60 - answered and f"({answered} in an earlier run)" in said
    assert "backup" not in said


@pytest.mark.parametrize("what", ["input", "schema", "prompt", "model"])
def test_a_change_is_noticed(batch, client_with, what):
    write_words(3)
    batch()
    written, changes = read_rows(), {}
    match what:
        case "input":
            write_words(4)
        case "schema":
            Path("word.json").write_text(json.dumps({**WORD, "title": "Other"}))
        case "prompt":
            changes["prompt"] = "{text} "
        case "model":
            changes["url"] = client_with(served_model_name="other").url
    status, said = batch(**changes)
    assert status == 1 and f"the {what}" in said and read_rows() == written
    status, said = batch("--overwrite", **changes)
    assert status == 0 and "earlier" not in said


def test_a_change_to_a_named_schema_is_noticed(batch, client_with, folder):
    write_words(1)
    (folder / "own").mkdir()
    for title, status in [("First", 0), ("Second", 1)]:
        Path("own/mine.json").write_text(json.dumps({**WORD, "title": title}))
        ran = batch(schema="mine", url=client_with(constraints=folder / "own").url)
        assert ran[0] == status
    assert "the schema" in ran[1]


def test_other_weights_are_noticed_and_other_sizes_are_not(folder, client, monkeypatch, capsys):
    def child(*_):
        return SimpleNamespace(connect=lambda _: Servers([client.url], 2), close=lambda: None)

    monkeypatch.setattr("logitgate.cli.batch.ChildServer", child)
    write_words(1)
    command = ["batch", "in.csv", "out.csv", "--schema=word.json", "--prompt={text}"]
    assert main([*command, "--revision", "v1"]) == 0
    assert main([*command, "--max-model-len", "99", "--revision=v1"]) == 0
    assert main([*command, "--revision", "v2"]) == 1
    assert "the model's flags changed" in capsys.readouterr().err
    assert main([*command, "--url", client.url, "--model", MODEL]) == 0


def test_an_input_that_is_saved_during_the_job_stops_it(batch, engine):
    def save_again(step):
        write_words(41)
        return step

    write_words(40)
    engine.tamper = save_again
    status, said = batch("--concurrency", "1")
    assert status == 1 and "in.csv was changed while the job ran" in said


def test_no_file_of_the_users_is_overwritten(batch, client, folder, capsys):
    write_words(2)
    Path("out.csv").write_text("precious")
    assert "out.csv exists" in batch()[1] and not Path("out.csv.progress").exists()
    assert batch("--overwrite")[0] == 0
    Path("out.csv").write_text("reviewed")
    assert "has been edited" in batch()[1] and Path("out.csv").read_text() == "reviewed"
    Path("out.csv").unlink()
    os.link("in.csv", "out.csv")
    assert "is the input" in batch("--overwrite")[1] and len(read_rows("in.csv")[0]) == 2


def test_bad_rows_are_reported_and_tried_again(batch, engine):
    Path("in.csv").write_text(f"id,text\n1,a\n2,\n3,b,\x1b[2J\n4,{'far ' * 600}\n5,c\n")
    for _ in range(2):
        status, said = batch()
        assert status == 3 and "2 answered" in said and "3 failed" in said
        assert "Row 3: It has nothing in 'text'" in said and "Row 5: The prompt takes" in said
    assert len(engine.jobs) == 2
    assert [(row[2], bool(row[-1])) for row in read_rows()[1:]] == [
        ("a", False), ("", True), ("", True), ("", True), ("c", False),
    ]  # fmt: skip


def test_a_fault_of_the_job_stops_it_and_can_be_mended(batch):
    write_words(300)
    status, said = batch("--max-tokens", "1")
    assert status == 1 and said.count("shortest valid answer") == 1
    write_words(2)
    assert batch()[0] == 0


def test_a_first_row_whose_quote_needs_a_larger_budget_stops_no_other(batch):
    Path("in.csv").write_text("text\n龘龘龘龘龘\na\nb\n")
    status, said = batch("--max-tokens", "6", "--concurrency", "1")
    assert status == 3 and "Row 2: The shortest valid answer" in said and "2 answered" in said


def test_a_refusal_that_other_rows_did_not_get_is_the_rows_own(batch, monkeypatch):
    async def post(servers, path, body, post=Servers.post):
        is_odd = body["messages"][-1]["content"] == "w9"
        return await post(servers, path, body | {"temperature": -1} if is_odd else body)

    monkeypatch.setattr(Servers, "post", post)
    write_words(11)
    status, said = batch("--concurrency", "1")
    assert status == 3 and "Row 11: " in said and "10 answered" in said


def test_an_answer_is_not_cut_to_fit_a_cell(batch, monkeypatch):
    monkeypatch.setattr(DelimitedTable, "longest_cell", 5)
    Path("in.csv").write_text("text\na\nlengthy\n")
    status, said = batch()
    assert status == 3 and "Row 3: Its answer has" in said and "1 answered" in said


def test_a_class_gives_columns_and_its_validators_count(batch):
    write_words(3)
    Path("models.py").write_text(MODELS)
    status, said = batch(schema="models.py:Word", prompt="{text}")
    assert status == 3 and "Row 3: The class refuses text: it is the second." in said
    rows = read_rows()
    assert rows[0] == ["id", "text", "model_text", "inner", "review", "error"]
    assert [row[2] for row in rows[1:]] == ["w0", "w1", "w2"]
    assert rows[2][-1] == "The class refuses text: it is the second."
    Path("models.py").write_text(MODELS.replace('assert text != "w1"', '{"w1": 1, "w2": 2}[text]'))
    status, said = batch(schema="models.py:Word")
    assert "Row 2: The class fails" in said and "2 answered (1 in an earlier run)" in said


@pytest.mark.parametrize(
    ("name", "text", "script", "added"),
    [
        ("a.regex", "=[0-9]", "=7", {"answer": "'=7"}),
        ("a.json", '{"type": "array"}', "[1.50]", {"answer": "[1.50]"}),
        (
            "a.json",
            '{"type": "object", "properties": {"a": {}}, "additionalProperties": true}',
            '{"a": 1, "b": 2}',
            {"a": "1", "answer": '{"a": 1, "b": 2}'},
        ),
        ("sql-select", None, "SELECT a FROM b;", {"answer": "SELECT a FROM b;"}),
    ],
)
def test_an_answer_that_is_not_just_fields_has_its_own_column(
    batch, engine, name, text, script, added
):
    write_words(1)
    if text:
        Path(name).write_text(text)
    engine.script = script
    assert batch(schema=name)[0] == 0
    own = {"id": "000", "text": "w0", "review": "", "error": ""}
    assert dict(zip(*read_rows(), strict=True)) == own | added


def test_rows_are_marked_with_their_reasons_without_asking_again(batch, engine):
    write_words(1)
    pages = {"type": "integer", "maximum": 99}
    Path("a.json").write_text(
        json.dumps({**STORY, "properties": STORY["properties"] | {"pages": pages}})
    )
    engine.script, engine.shows_wishes = '{"title": "Tea", "pages": 125}', True

    def review(*flags):
        status, said = batch(*flags, schema="a.json")
        assert status == 0
        return dict(zip(*read_rows(), strict=True))["review"], said

    overruled = "overruled: the model wanted '125' for /pages, which maximum forbids"
    assert review()[0] == overruled and "1 to review" in review()[1]
    reasons, said = review("--review-below", "0.7", "--review-fields", "title")
    assert (
        reasons.startswith(f"{overruled}; unsure: /title has") and "unsure: /pages" not in reasons
    )
    assert "1 to review" in said and len(engine.jobs) == 1
    engine.script = '{"title": "' + "very " * 50
    closed = review("--max-tokens", "20", "--overwrite")[0]
    assert closed == "closed: the token budget ran out at /title"


def test_a_review_column_of_the_input_is_kept(batch):
    Path("in.csv").write_text("Review\ngood\n")
    assert batch(prompt="{review}")[0] == 0
    assert read_rows() == [["Review", "word", "model_review", "error"], ["good", "good", "", ""]]


SMALL = {"type": "integer", "maximum": 99}


def test_declined_rows_have_their_reason_and_are_not_asked_again(batch, engine):
    Path("in.csv").write_text("text\n" + "125 pages\n" * 30)
    Path("a.json").write_text(json.dumps(SMALL))
    engine.script, engine.shows_wishes = "125", True
    for _ in range(2):
        status, said = batch('--extra-body={"on_conflict": "error"}', schema="a.json")
        assert status == 3 and "0 answered, 30 failed (30 declined)" in said
        assert len(read_rows()) == 31 and len(engine.jobs) == 30
        for _, answer, review, error in read_rows()[1:]:
            assert answer == review == "" and "125" in error and "maximum" in error


def test_a_declined_request_keeps_its_reply_and_is_not_sent_again(batch, engine):
    messages = [{"role": "user", "content": "125 pages"}]
    write_requests({"body": {"messages": messages, "json_schema": SMALL, "on_conflict": "error"}})
    engine.script, engine.shows_wishes = "125", True
    for _ in range(2):
        assert batch(**REQUESTS)[0] == 3 and len(engine.jobs) == 1
        response = json.loads(Path("out.jsonl").read_text())["response"]
        assert (response["status_code"], response["body"]["error"]["code"]) == (422, "overruled")


@pytest.mark.parametrize("choices", [["red", "blue"], ["red, blue"], ["a.choice"]])
def test_a_decision_comes_with_its_probability(batch, engine, choices):
    Path("in.csv").write_text("text\nsky\nfog\n")
    Path("a.choice").write_text("red\nblue\n")
    engine.chance = lambda before, token: 0.25 if "sky" in before and "red" in token else 1
    flags = ["--question", "Which colour?", "--choices", *choices, "--review-below", "0.7"]
    assert batch(*flags, schema=None)[0] == 0
    assert read_rows() == [
        ["text", "decision", "probability", "review", "error"],
        ["sky", "blue", "0.8", "", ""],
        ["fog", "red", "0.5", "unsure: the answer has probability 0.5", ""],
    ]


def test_an_openai_batch_file_gets_openais_output(batch, engine):
    chat = {"url": "/v1/chat/completions", "body": {"messages": HELLO, "choice": ["yes"]}}
    lines = [
        {"custom_id": "a", "method": "POST", **chat},
        {"custom_id": "b", "url": "/v1/responses", "body": {"input": "Hi", "regex": "("}},
        {"custom_id": "c", "url": "/metrics", "body": {}},
        {"custom_id": "d", "url": "/v1/completions", "body": {"prompt": "Hi", "stream": True}},
    ]
    Path("in.jsonl").write_text("\n".join([*map(json.dumps, lines), "{"]))
    status, said = batch(source="in.jsonl", schema=None, prompt=None)
    good, refused, *bad = written = list(
        map(json.loads, Path("out.jsonl").read_text().splitlines())
    )
    assert status == 3 and "1 answered, 4 failed" in said
    assert [line["custom_id"] for line in written] == ["a", "b", "c", "d", None]
    assert good["response"]["body"]["choices"][0]["message"]["content"] == "yes"
    assert (good["response"]["status_code"], good["error"]) == (200, None)
    assert refused["response"]["status_code"] == 400
    assert refused["response"]["body"]["error"]["param"] == "regex"
    assert all(line["response"] is None and line["error"]["message"] for line in bad)


def test_a_repeated_custom_id_is_refused_before_any_request(batch, engine):
    write_requests(*({"custom_id": name} for name in "abca"))
    status, said = batch(**REQUESTS)
    assert status == 1 and 'lines 1 and 4 both have the custom_id "a"' in said
    assert engine.jobs == [] and list(Path().glob("out*")) == []


def test_azures_urls_are_taken(batch):
    write_requests(
        {"url": "/chat/completions"},
        {"url": "/completions", "body": {"model": "my-deployment", "prompt": "Hi"}},
        {"url": "/responses", "body": {"input": "Hi"}},
    )
    status, said = batch(**REQUESTS)
    assert status == 0 and "3 answered" in said


@pytest.mark.parametrize(
    ("flags", "asked", "later"),
    [
        ([], {}, {"served_model_name": "other"}),
        (["--question=Is it?"], {"schema": None}, {"served_model_name": "other"}),
        ([], REQUESTS, {"served_model_name": "other"}),
        (["--model=sql"], {}, {}),
        (['--extra-body={"model": "sql"}'], REQUESTS, {}),
    ],
    ids=["schema", "decision", "requests", "adapter", "requests' adapter"],
)
def test_a_server_that_comes_back_with_another_model_stops_the_job(
    batch, client_with, monkeypatch, flags, asked, later
):
    async def send(servers, path, body, send=Servers.send):
        if next(sent) < 3:
            return await send(servers, path, body)
        async with Servers([changed.url], 1) as restarted:
            return await send(restarted, path, body)

    first, changed, sent = client_with(lora_modules=["sql=./a"]), client_with(**later), count()
    write_words(6)
    write_requests(*[{}] * 6)
    with monkeypatch.context() as patch:
        patch.setattr(Servers, "send", send)
        status, said = batch(*flags, url=first.url, **asked)
    assert status == 1 and f"its model: {later.get('served_model_name', MODEL)} answered" in said
    status, said = batch(*flags, url=first.url, **asked)
    assert status == 0 and "6 answered (3 in an earlier run)" in said


def test_an_adapter_that_a_line_names_must_stay_served(batch, client_with):
    write_requests({}, {"body": {"model": "sql", "messages": HELLO}})
    adapted = client_with(lora_modules=["sql=./a"]).url
    assert batch(url=adapted, **REQUESTS)[0] == 0
    assert "an adapter changed" in batch(**REQUESTS)[1]
    assert f"serves {MODEL} with sql, and not" in batch("--url", adapted, **REQUESTS)[1]
    assert batch(url=client_with(lora_modules=["sql=./a", "new=./b"]).url, **REQUESTS)[0] == 0


def test_two_servers_share_the_rows_and_a_full_one_is_waited_for(batch, client, client_with):
    small = client_with(max_open_answers=1, api_keys="secret")
    write_words(30)
    status, said = batch("--url", small.url)
    assert status == 1 and "API key" in said
    assert batch("--url", f"{small.url}/v1/", "--api-key", "secret", "--concurrency", "4")[0] == 0
    assert read_rows() == labelled_words(30)
    small.http.headers["authorization"] = "Bearer secret"
    answers = [each.metric("logitgate_answers_total") for each in (client, small)]
    assert sum(answers) == 30 and min(answers) > 0
    assert 'status="429"' in small.http.get("/metrics").text


def test_servers_must_have_the_same_model(batch, client_with):
    write_words(1)
    assert "serves other, and not" in batch("--url", client_with(served_model_name="other").url)[1]
    assert "and not misspelt" in batch("--model", "misspelt")[1]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("in.csv out.xlsx --schema word.json --prompt {text}", "end it with .csv"),
        ("no.csv out.csv --schema word.json --prompt {text}", "no.csv: No such file"),
        ("in.csv no/out.csv --schema word.json --prompt {text}", "no is no folder"),
        ("in.csv out.csv --max-tokens 5", "needs --prompt"),
        ("in.csv out.csv --schema word.json --prompt {text} --no-extra-keys", "does not apply"),
        ("in.csv out.csv --question Q --prompt {text} --url http://127.0.0.1:99999", "no address"),
        ("in.csv out.csv --question Q --prompt {text} --url http://a --api-key é", "API key"),
        ("in.csv out.csv", "say what to ask"),
        ("in.csv out.csv --schema word.json --prompt text", "names no column"),
        ("in.csv out.csv --schema word --prompt {text}", "sql-select"),
        ("in.csv out.csv --schema word.json --prompt {text} --question Q", "does not go with"),
        ("in.csv out.csv --schema word.json --prompt {text} --choices a b", "needs --question"),
        ("in.csv out.csv --schema word.json --prompt {text} --sheet A", "does not apply"),
        ("in.csv out.csv --question Q --prompt {text} --url localhost:1", "is no address"),
        ("in.csv out.csv --question Q --prompt {text} --url http://a --dtype x", "--dtype"),
        ('in.csv out.csv --question Q --prompt {text} --extra-body {"n":2}', "cannot have n"),
        (
            "in.csv out.csv --schema word.json --prompt {text} --review-below 1 --review-fields x",
            "has 'x', and the answers ['word']",
        ),
    ],
)
def test_a_bad_command_is_refused_before_a_model_loads(folder, capsys, line, words):
    write_words(1)
    assert main(["batch", *line.split()]) == 1
    assert words in capsys.readouterr().err
    assert sorted(path.name for path in folder.iterdir()) == ["in.csv", "word.json"]
