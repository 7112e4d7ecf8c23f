import asyncio
import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from xml.etree import ElementTree

import jsonschema
import pytest

from logitgate.core.generation import JsonStyle
from logitgate.errors import LogitgateError, StartupError
from logitgate.pipeline.named_constraints import load_named_constraints, read_constraint
from logitgate.pipeline.pipeline import Pipeline
from logitgate.settings import Settings, configs_folder
from logitgate_grammar import Choice, compile_constraint, sample
from tests.server.helpers import STORY
from tests.server.scripted import MODEL

BUNDLED = load_named_constraints([configs_folder() / "constraints"], JsonStyle())


@pytest.fixture
def answers(vocabulary):
    def answers(name, good, bad):
        """Random answers, after those in `good`."""
        constraint = compile_constraint(BUNDLED[name].source, vocabulary)
        assert all(map(constraint.accepts, good)) and not any(map(constraint.accepts, bad))
        budgets = range(constraint.min_tokens, constraint.min_tokens + 120, 4)
        return [*good, *(sample(constraint, seed=b, max_tokens=b) for b in budgets)]

    return answers


def test_sqlite_parses_the_selects(answers):
    good = [
        "SELECT u.name, COUNT(*) AS total FROM users u LEFT JOIN orders o ON o.user_id = u.id\n"
        "WHERE u.name NOT LIKE 'O''%' AND u.id IN (SELECT id FROM admins) GROUP BY u.name "
        'HAVING SUM(o.price) > 1.5 ORDER BY total DESC, "order" LIMIT 10 OFFSET 2;'
    ]
    bad = ["SELECT order FROM t;", "SELECT 1; DROP TABLE t;", "DELETE FROM t;"]
    with closing(sqlite3.connect(":memory:")) as database:
        for query in answers("sql-select", good, bad):
            try:
                database.execute(f"EXPLAIN {query}")
            except sqlite3.OperationalError as error:  # it has no such tables
                assert not re.search("syntax error|unrecognized token|incomplete", str(error)), (
                    query
                )


def test_elementtree_parses_the_xml(answers):
    good = ['<list id="1">\n <item type="a&amp;b">x &lt; y</item>\n</list>']
    for text in answers("xml", good, ["<list></item>", "<text>a & b</text>"]):
        assert text.startswith(f"<{ElementTree.fromstring(text).tag}")


@pytest.mark.skipif(not shutil.which("erl"), reason="needs Erlang")
def test_erlang_parses_the_terms(answers, tmp_path):
    good = ['{ok, [#{ender => <<"é"/utf8>>, \'end\' => -1.5e3}, <<1,255>>, "a\\n", true]}.']
    terms = answers("erlang-term", good, ["end.", "Var.", "<<256>>."])
    (tmp_path / "terms").write_text("\n".join(terms) + "\n", encoding="utf-8")
    script = '{ok, Terms} = file:consult("terms"), io:format("~p", [length(Terms)]), halt().'
    result = subprocess.run(["erl", "-noshell", "-eval", script], cwd=tmp_path, capture_output=True)
    assert result.stdout.decode() == str(len(terms))


def test_a_react_turn_ends_before_its_observation(answers):
    turn = "Thought: I must look.\nAction: search\nAction Input: tides\nObservation:"
    for text in answers("react", [turn], [f"{turn} high"]):
        labels = [line.partition(":")[0] for line in text.split("\n")]
        assert labels[1:] in (["Action", "Action Input", "Observation"], ["Final Answer"])


def test_jsonschema_accepts_the_configs(answers):
    for text in answers("service-config", [], ["{}"]):
        jsonschema.validate(json.loads(text), BUNDLED["service-config"].definition)


def test_your_own_are_listed_and_used_by_name(client_with, engine, tmp_path):
    (tmp_path / "story.json").write_text(json.dumps({**STORY, "description": "A book."}))
    (tmp_path / "xml.choice").write_text("<a/>\n")
    (tmp_path / "README.md").write_text("Not a constraint.")
    client = client_with(constraints=tmp_path)
    listed = {each["id"]: each for each in client.http.get("/v1/constraints").json()["data"]}
    assert set(listed) == {*BUNDLED, "story"} and all(
        e["description"] for e in listed.values() if e["id"] != "xml"
    )
    assert client.http.get("/v1/constraints/story").json() == listed["story"]
    assert client.http.get("/v1/constraints/none").status_code == 404
    assert client.text(constraint="xml") == "<a/>"
    engine.script = '{"title":"Tea","pages":3}'
    assert client.text(constraint="story", json_layout="compact") == engine.script


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.gbnf": "root ::= b"}, "a.gbnf.*'b' is not defined"),
        ({"a.json": "{"}, "a.json.*line 1"),
        ({"a.json": "{}", "a.yaml": "{}"}, "same name"),
    ],
)
def test_a_bad_file_stops_the_start(engine, prompter, tmp_path, files, words):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(StartupError, match=words):
        asyncio.run(
            Pipeline(Settings(model=MODEL, constraints=tmp_path), engine, prompter).prepare()
        )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_mean_what_their_authors_see(tmp_path, encoding):
    def read(name, text):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_constraint(tmp_path / name)

    schema = read("a.YML", "enum: [no, 12:30, 007, 1e3, 2031-01-02, é, true, null]\r\n")
    assert schema == JsonStyle().source(
        {"enum": ["no", "12:30", "007", 1e3, "2031-01-02", "é", True, None]}
    )
    assert read("a.choice", "é \r\n\r\nb\r\n\r\n") == Choice(["é", "b"])


def test_check_compiles_without_generating(client, engine):
    def check(**body):
        return client.http.post("/v1/constraints/check", json=body).json()

    assert check(regex="ab+") == {"min_tokens": 1, "shortest": "ab", "warnings": []}
    assert "shoe" in check(json_schema={"format": "shoe"})["warnings"][0]
    assert check(template=["a=", {"name": "a", "choice": ["1"]}])["shortest"] == "a=1"
    error = check(grammar='root ::= "a"\n  b')["error"]
    assert (error["param"], error["line"], error["column"]) == ("grammar", 2, 3)
    assert check(json_schema={"items": {"type": "x"}})["error"]["pointer"] == "/items/type"
    assert "no constraint" in check()["error"]["message"]
    assert engine.jobs == []


def test_yaml_keeps_codes_and_times_as_text_and_a_keys_last_use(tmp_path):
    text = "title: a\ntitle: b\nenum: [0x1F, 1_000, .inf, 2031-01-02T10:00:00Z, -1.5]\n404: {}"
    (tmp_path / "a.yaml").write_text(text)
    listed = ["0x1F", "1_000", ".inf", "2031-01-02T10:00:00Z", -1.5]
    assert read_constraint(tmp_path / "a.yaml").schema == {"title": "b", "enum": listed, "404": {}}


def test_a_file_in_another_encoding_says_so(tmp_path):
    (tmp_path / "a.choice").write_bytes("café\n".encode("cp1252"))
    with pytest.raises(LogitgateError, match="Save the file as UTF-8"):
        read_constraint(tmp_path / "a.choice")
