"""`logitgate inspect`, which asks real vLLM about a model's configuration."""

import json
import os
import shutil
import subprocess
import sys
from unittest import mock

import pytest
from huggingface_hub import hf_hub_download

from logitgate.cli import main
from tests.server.prompts.families.templates import FAMILIES, template
from tests.server.scripted import MODEL

OWN_TOKENIZER = """
from transformers import PreTrainedTokenizerFast

class Own(PreTrainedTokenizerFast):
    def get_chat_template(self, *args, **kwargs):
        print("noise")
        return {!r}
"""


@pytest.fixture
def folder(tmp_path):
    """A model with no weights."""
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copy(hf_hub_download(MODEL, name), tmp_path)
    return tmp_path


@pytest.fixture
def inspect(folder, capsys):
    def inspect(*flags, template=None):
        if template is not None:
            (folder / "other.jinja").write_text(template)
            flags = [*flags, f"--chat-template={folder}/other.jinja"]
        with mock.patch.dict(os.environ):  # vLLM writes variables, such as LD_PRELOAD
            assert main(["inspect", f"--model={folder}", *flags]) == 0
        return json.loads(capsys.readouterr().out)

    return inspect


def change_tokenizer(folder, **changes):
    file = folder / "tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_only_json_goes_to_stdout_even_when_vllm_logs(folder):
    (folder / "other.jinja").write_text(FAMILIES["qwen-xml"].template)
    flags = [f"--model={folder}", f"--chat-template={folder}/other.jinja", "--log-level=info"]
    command = [sys.executable, "-m", "logitgate", "inspect", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "LlamaForCausalLM" in result.stderr
    assert json.loads(result.stdout) == {
        "model": str(folder),
        "servable": True,
        "context_length": 8192,
        "tool_format": "qwen-xml",
        "reasoning_format": "think",
        "tools_round_trip": True,
        "warnings": [],
    }


def test_a_refusal_of_serve_is_the_first_warning(inspect):
    report = inspect("--runner=pooling")
    assert (report["servable"], report["tool_format"]) == (False, "generic")
    assert "decoder-only text generators" in report["warnings"][0]


def test_an_unknown_format_is_a_warning(inspect):
    report = inspect(template=template("CALLING {{ f.name }} WITH {{ f.arguments | tojson }}"))
    assert (report["servable"], report["tools_round_trip"]) == (True, False)
    assert "does not know" in report["warnings"][0]


def test_the_flags_of_serve_count(inspect):
    flags = ["--tool-format=kimi", "--reasoning-format=none", "--max-model-len=256"]
    report = inspect(*flags, template=FAMILIES["qwen-xml"].template)
    assert (report["tool_format"], report["reasoning_format"]) == ("kimi", "none")
    assert (report["tools_round_trip"], report["context_length"]) == (False, 256)


@pytest.mark.parametrize(("text", "words"), [("{% if %}", "refused"), ("Hi", "drops the user's")])
def test_a_faulty_template_is_a_warning(inspect, text, words):
    assert words in inspect(template=text)["warnings"][0]


def test_a_model_without_a_template_can_still_be_served(inspect, folder):
    change_tokenizer(folder, chat_template=None)
    report = inspect()
    assert (report["servable"], report["tool_format"]) == (True, None)
    assert "no chat template" in report["warnings"][0]


def test_a_tokenizer_s_own_code_runs_only_if_trusted(inspect, folder):
    (folder / "own.py").write_text(OWN_TOKENIZER.format(FAMILIES["kimi"].template))
    change_tokenizer(folder, auto_map={"AutoTokenizer": [None, "own.Own"]})
    assert inspect()["tool_format"] == "generic"
    assert inspect("--trust-remote-code")["tool_format"] == "kimi"
