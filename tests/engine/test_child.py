"""The Python API and `logitgate batch`, each with a real model in a child process."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from loadtests.servers import START_SECONDS
from tests.docs import code_of
from tests.engine.conftest import ENV, FLAGS
from tests.server.batch.helpers import WORD, labelled_words, read_rows, write_words
from tests.server.helpers import wait_until
from tests.server.scripted import MODEL

pytestmark = pytest.mark.engine

AFTERWARDS = """
import psutil, sys
assert isinstance(ticket, Ticket) and [type(each) for each in tickets] == [Ticket, Ticket]
assert type(result.value) is int and decision.choice in teams
assert psutil.Process().children(recursive=True) == [] and "vllm" not in sys.modules
"""
OUR_LINES = (
    r"(Loading \S+|Checking the engine) \.\.\.( \d+ s)?"
    r"|.*\d/2 \[.*prompt.*|.*AnswerWarning.*|  .*model\.generate.*|"
)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_python_example_runs_as_a_plain_script_with_no_noise(tmp_path):
    code = code_of("docs/python.md", "Load a model").replace("SmolLM2-360M", "SmolLM2-135M")
    (tmp_path / "example.py").write_text(code + AFTERWARDS)
    engine = '{"max-model-len": 512, "gpu-memory-utilization": 0.2}'
    env = os.environ | ENV | {"LOGITGATE_ENGINE": engine, "LOGITGATE_API_KEYS": "for-a-server"}
    command = [sys.executable, tmp_path / "example.py"]
    ran = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)
    assert ran.returncode == 0 and len(ran.stdout.splitlines()) == 4, ran.stderr
    assert [line for line in ran.stderr.splitlines() if not re.fullmatch(OUR_LINES, line)] == []


@pytest.mark.extra
def test_a_killed_job_leaves_no_process_and_is_finished_elsewhere(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_words(60)
    Path("word.json").write_text(json.dumps(WORD))
    command = [sys.executable, "-m", "logitgate", "batch", "in.csv", "out.csv", "--prompt={text}"]
    command += ["--schema=word.json", "--concurrency=4", f"--model={MODEL}"]
    with psutil.Popen([*command, *FLAGS], env=os.environ | ENV) as job:
        try:
            wait_until(lambda: job.poll() is not None or written_rows() > 10, START_SECONDS)
            child, *_ = family = job.children(recursive=True)
            listening = [c for c in child.net_connections("tcp") if c.status == psutil.CONN_LISTEN]
        finally:
            job.kill()
    wait_until(lambda: all(map(is_gone, family)))
    assert listening == [] and written_rows() < 60
    said = subprocess.check_output([*command, "--url", server.url], text=True)
    rows, expected = (
        [row[:3] + row[4:] for row in each] for each in (read_rows(), labelled_words(60))
    )
    assert rows == expected and "in an earlier run" in said  # the model may earn a row a review


def written_rows():
    return len(read_rows()) if Path("out.csv").exists() else 0
