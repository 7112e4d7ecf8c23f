"""A model that is not there gets one line, before vLLM is imported."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from logitgate.cli import main
from logitgate.cli.model_files import check_files
from logitgate.errors import StartupError
from logitgate.settings import Settings

COMMANDS = [["serve"], ["inspect"], ["check", "a.regex"], ["sample", "a.regex"]]


class Hub(BaseHTTPRequestHandler):
    """Answers as Hugging Face does for what it cannot give. A model's name picks the error."""

    def do_HEAD(self):
        code = self.path.split("/")[2]
        if self.headers["Authorization"] == "Bearer hf_made_up":
            code = "RevisionNotFound" if "/resolve/v9/" in self.path else "EntryNotFound"
        self.send_response({"RepoNotFound": 401, "GatedRepo": 403, "Forbidden": 403}.get(code, 404))
        self.send_header("X-Error-Code", code)
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def hub():
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("model", "offline", "words"),
    [
        ("a/RepoNotFound", "0", "no folder and no model on Hugging Face"),
        ("a/GatedRepo", "0", "it is gated"),
        ("a/EntryNotFound", "0", "it has no config.json"),
        ("a/Forbidden", "0", "Hugging Face did not give it"),
        ("a/b", "1", "Hugging Face did not give it"),
    ],
)
def test_a_name_that_the_hub_does_not_give(hub, tmp_path, model, offline, words):
    variables = {"HF_ENDPOINT": hub, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": offline}
    command = [sys.executable, "-m", "logitgate", "serve", "--model", model]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert line.startswith(f"logitgate: cannot load the model {model}: ") and words in line


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("./no/such/folder", "there is no such folder"),
        ("no/such/folder", "there is no such folder"),
        ("half", "it has no tokenizer.json"),
    ],
)
def test_a_folder_that_holds_no_model(tmp_path, monkeypatch, capsys, command, model, reason):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.regex").write_text("a")
    (tmp_path / "half").mkdir()
    (tmp_path / "half" / "config.json").write_text("{}")
    assert main([*command, "--model", model]) == 1
    assert capsys.readouterr().err == f"logitgate: cannot load the model {model}: {reason}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_the_token_and_the_revision_reach_the_hub(hub, tmp_path, command):
    (tmp_path / "a.regex").write_text("a")
    variables = os.environ | {"HF_ENDPOINT": hub, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    flags = ["--model=a/GatedRepo", "--hf-token", "hf_made_up", "--revision=v9"]
    command = [sys.executable, "-m", "logitgate", *command, *flags, "--trust-remote-code"]
    result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert result.stderr.endswith("a/GatedRepo: it has no such revision\n")


@pytest.mark.parametrize("command", ["serve", "inspect"])
@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--chat-template=gone.jinja", "cannot read the chat template: "),
        ("--lora-modules=sql=./gone", "cannot load the adapter sql from ./gone: there is no such"),
        ("--lora-modules=sql=.", "cannot load the adapter sql from .: it has no adapter_model"),
        ("--lora-modules=./gone", "write NAME=PATH"),
    ],
)
def test_another_file_that_is_missing(tmp_path, monkeypatch, capsys, command, flag, words):
    monkeypatch.chdir(tmp_path)
    for name in ("config.json", "tokenizer.json", "adapter_config.json"):
        (tmp_path / name).write_text("{}")
    assert main([command, "--model=.", flag]) == 1
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
    assert words in err


def test_what_vllm_would_find_elsewhere_is_left_to_it(tmp_path):
    with pytest.raises(StartupError, match=r"it has no config\.json"):
        check_files(Settings(model=str(tmp_path)), [])
    check_files(Settings(model=str(tmp_path)), ["--hf_config_path=other"])
    check_files(Settings(model="s3://bucket/model"), [])


def test_a_damaged_tokenizer(tmp_path, capsys):
    for name in ("a.regex", "tokenizer.json"):
        (tmp_path / name).write_text("{}")
    assert main(["check", str(tmp_path / "a.regex"), "--model", str(tmp_path)]) == 1
    assert capsys.readouterr().err.startswith("logitgate: cannot load the tokenizer of")
