import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from loadtests.servers import our_command
from logitgate.cli import main
from tests.server.helpers import STORY
from tests.server.scripted import MODEL


@pytest.fixture
def run(tmp_path, capsys):
    def run(command, name, text, *flags):
        if text is not None:
            (tmp_path / name).write_bytes(text.encode())
        status = main([command, str(tmp_path / name), "--model", MODEL, *flags])
        return status, *capsys.readouterr()

    return run


def test_sample_prints_valid_repeatable_examples(run):
    arguments = ("sample", "story.json", json.dumps(STORY), "-n", "4", "--seed", "1")
    status, out, _ = run(*arguments)
    examples = out.removesuffix("\n").split("\n")
    assert (status, len(set(examples))) == (0, 4)
    for example in examples:
        jsonschema.validate(json.loads(example), STORY)
    assert run(*arguments)[1] == out


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("a.yaml", "\ufefftype: integer\r\nminimum: 10\r\nmaximum: 99\r\n", ()),
        ("a.gbnf", "\ufeffroot ::= d d\r\nd ::= [0-9]\r\n", ()),
        ("a.choice", "12\r\n34\r\n", ()),
        ("a.txt", "[0-9]{2}\n", ("--kind", "regex")),
    ],
)
def test_files_load_as_editors_save_them(run, name, text, flags):
    assert re.fullmatch(r"(\d\d\n){3}", run("sample", name, text, *flags)[1])


def test_quotes_are_sampled_from_the_given_text(run):
    arguments = ("sample", "a.json", '{"type": "string", "x-quote": true}')
    status, out, _ = run(*arguments, "--quote-from", "red wine")
    assert status == 0 and set(out.splitlines()) <= {'"red"', '"wine"', '"red wine"'} and out
    status, _, err = run(*arguments)
    assert status == 1 and "--quote-from" in err


def test_check_gives_the_shortest_answer_and_warnings(run):
    status, out, err = run("check", "a.json", '{"type": "string", "format": "shoe"}')
    assert status == 0
    assert out.endswith('takes 1 token:\n""\n')
    assert "shoe" in err


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.gbnf", "root ::= missing", "missing"),
        ("a.json", "{", "line 1"),
        ("a.json", None, "No such file"),
        ("a.txt", "x", "--kind"),
    ],
)
def test_check_fails_with_a_reason(run, name, text, words):
    status, out, err = run("check", name, text)
    assert (status, out) == (1, "")
    assert words in err


def test_serve_fails_on_a_taken_port_before_loading():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = our_command([f"--model={MODEL}", f"--port={taken.getsockname()[1]}"])
        result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("logitgate: cannot listen")


def test_serve_help_has_groups_with_the_common_flags_first(capsys):
    with pytest.raises(SystemExit):
        main(["serve", "--help"])
    shown = capsys.readouterr().out
    assert re.findall(r"^  (--[\w-]+)", shown, re.M)[:3] == ["--model", "--host", "--port"]
    assert shown.index("common flags:") < shown.index("limits:") < shown.index("--max-members")


MODELS = """
from typing import Literal
from pydantic import BaseModel, field_validator

print("chatter")
Sizes = list[Literal[1]]

class Customer(BaseModel):
    plan: Literal["free", "pro", "team", "trial"]

    @field_validator("plan")
    def is_sold(cls, plan):
        assert plan != "trial"
        return plan
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "shop_models.py").write_text(MODELS)
    (tmp_path / "own").mkdir()
    (tmp_path / "own/pin.regex").write_text("[0-9]{4}")
    return lambda line: (main([*line.split(), "--model", MODEL]), *capsys.readouterr())


@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        ("sample shop_models.py:Customer -n 1", r'\{"plan": "\w+"\}\n'),
        ("check shop_models:Sizes", r"shop_models:Sizes compiles.*\n\[\]\n"),
        ("check sql-select", r"sql-select compiles.*\nSELECT .*\n"),
        ("sample pin --constraints own -n 1", r"\d{4}\n"),
    ],
)
def test_a_constraint_can_be_a_class_or_a_name(command, line, pattern):
    status, out, _ = command(line)
    assert status == 0 and re.fullmatch(pattern, out)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("check shop_models.py:Client", "no attribute 'Client'"),
        ("check missing.py:Customer", "No such file"),
        ("check shop_models.py", "shop_models.py:Ticket"),
        ("check pin", "sql-select"),
        ("sample xml --prompt Fruit", "--url"),
    ],
)
def test_a_constraint_that_is_not_found_says_so(command, line, words):
    status, out, err = command(line)
    assert (status, out) == (1, "") and words in err


def test_a_models_samples_vary_and_pass_the_validators(command, client, engine):
    line = f"sample shop_models.py:Customer --url {client.url} --seed 1 -n 5 --prompt Bakers"
    status, out, _ = command(line)
    plans = [json.loads(each)["plan"] for each in out.splitlines()]
    assert status == 0 and len(plans) == 5 and sorted(plans[:3]) == ["free", "pro", "team"]
    assert "trial" not in plans and "Bakers" in engine.prompt
    assert len({job.prompt for job in engine.jobs}) > 1 and command(line)[1] == out
    engine.script = '{"plan": "trial"}'
    assert "The class refuses " in command(line)[2]


def test_with_a_url_the_names_are_the_servers(command, client_with, tmp_path):
    url = client_with(constraints=tmp_path / "own").url
    assert re.fullmatch(r"(\d{4}\n){3}", command(f"sample pin --url {url}")[1])


def test_a_server_that_declines_conflicts_still_gives_samples(command, client_with, engine):
    Path("a.json").write_text('{"type": "integer", "maximum": 99}')
    engine.script, engine.shows_wishes = "125", True
    url = client_with(on_conflict="error").url
    [record] = command(f"sample a.json --url {url} -n 1 --seed 1")[1].splitlines()
    assert int(record) <= 99
