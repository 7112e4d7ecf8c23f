import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.engine

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(server, program, name):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    env = os.environ | {"OPENAI_BASE_URL": f"{server.url}/v1", "NO_PROXY": "127.0.0.1"}
    result = subprocess.run([program, EXAMPLES / name], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.removesuffix("\n").split("\n")]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl(server):
    choice, query, card = (reply["choices"][0] for reply in run(server, "sh", "curl.sh"))
    assert choice["message"]["content"] in ("yes", "no")
    assert query["message"]["content"].startswith("SELECT ")
    assert card["text"] == "Name: {name}\nClass: {class}\nAge: {age}".format(**card["slots"])


@pytest.mark.parametrize(
    ("program", "name"),
    [(sys.executable, "extract.py"), ("node", "extract.mjs"), ("elixir", "extract.exs")],
    ids=["python", "javascript", "elixir"],
)
def test_extraction(server, program, name):
    (review,) = run(server, program, name)
    assert review["sentiment"] in ("positive", "negative") and 1 <= review["stars"] <= 5
