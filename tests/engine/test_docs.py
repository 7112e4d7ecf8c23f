"""The README's example and the recipes, on a real model."""

import csv
import json
import os
import statistics
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from tests.docs import code_of, run_code

pytestmark = pytest.mark.engine

RECIPES = "docs/quickstart.md"


def run_shell(heading, server, folder):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = code_of(RECIPES, heading, server.url, "sh")
    return subprocess.check_output(
        ["sh", "-ec", script], cwd=folder, env=env, text=True
    ).splitlines()


def test_the_readmes_example(server):
    reply = run_code(code_of("README.md", "logitgate", server.url))["reply"]
    assert "kettle" in reply.choices[0].message.parsed.product.lower()


def test_a_review_queue(server):
    ran = run_code(code_of(RECIPES, "Classify with a review queue", server.url))
    assert len(ran["accepted"]) + len(ran["to_review"]) == 3
    assert set(ran["accepted"].values()) <= {"billing", "delivery", "damage"}


def test_quotes(server, capsys):
    order = run_code(code_of(RECIPES, "Extract with quotes", server.url))["choice"].message.parsed
    printed = [line.split(" ", 2)[::2] for line in capsys.readouterr().out.splitlines()]
    assert printed == [["/customer", order.customer], ["/city", order.city]]


def test_an_agent(server):
    ran = run_code(code_of(RECIPES, "Give an agent tools", server.url))
    assert ran["messages"][2]["content"].startswith("We have 12")
    assert ran["reply"].choices[0].message.parsed.kettles == 12


def test_a_csv_job(server, tmp_path):
    summary, *lines = run_shell("Label a CSV file", server, tmp_path)
    rows = list(csv.DictReader(lines))
    assert "2 answered, 0 failed" in summary and [row["id"] for row in rows] == ["007", "008"]
    assert all(row["product"] in row["text"] and row["wants_refund"] for row in rows)


def test_test_data(server, tmp_path):
    customers = list(map(json.loads, run_shell("Make test data", server, tmp_path)))
    assert len({each["name"] + each["city"] for each in customers}) > 2
    years = [date.fromisoformat(each["born"]).year for each in customers]
    assert 1900 < statistics.median(years) < 2030  # so small a model has an odd one now and then


def test_a_growing_list(server, capsys):
    run_code(code_of(RECIPES, "Show a list as it grows", server.url))
    assert len(capsys.readouterr().out.splitlines()) == 3


def test_the_report_after_the_sdks_stream_helper(server):
    ran = run_code(code_of("docs/api.md", "Streams", server.url))
    assert ran["report"]["confidence"].keys() == {""} and ran["completion"].choices


def test_the_messages_example(server):
    ran = run_code(code_of("docs/agents.md", "Anthropic's Messages API", server.url))
    assert ran["message"].parsed_output.name
