import json
import re
import socket
import subprocess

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
