"""`--scores`, `--truth`, and a threshold for each field."""

import json
from pathlib import Path

import pytest
from openpyxl import Workbook

from logitgate.batch.thresholds import agrees
from tests.server.batch.helpers import read_rows
from tests.server.helpers import STORY


def test_a_quotes_offsets_are_into_its_cell(batch, engine):
    cell = "  e\u0301\r\nan owl  "
    Path("in.csv").write_text(f'a,text\n-,"{cell}"\n', newline="")
    engine.script = '{"word": "owl"}'
    assert batch("--scores", "--system=Quote.", prompt="{a} {{x}}: {text}")[0] == 0
    row = dict(zip(*read_rows(), strict=True))
    assert cell[int(row["word_start"]) : int(row["word_end"])] == "owl"
    assert row["word_column"] == "text" and 0 < float(row["word_confidence"]) < 1


@pytest.mark.parametrize(
    ("thresholds", "marked"),
    [(["title=1"], ["/title"]), (["title=0", "1"], ["/pages"]), (["0", "pages=0"], [])],
)
def test_a_field_may_have_a_threshold_of_its_own(batch, engine, thresholds, marked):
    Path("in.csv").write_text("text\na\n")
    Path("story.json").write_text(json.dumps(STORY))
    engine.script = '{"title": "Owls", "pages": 3}'
    batch("--review-below", *thresholds, schema="story.json")
    assert [word for word in read_rows()[1][-2].split() if word.startswith("/")] == marked


@pytest.mark.parametrize(
    ("precision", "wrong", "words"),
    [
        ("0.8", 0, "30 of 30 right (100.0%). The threshold word="),
        ("0.95", 0, "Too few labels: a threshold for a precision of 0.95 takes at least 104"),
        ("0.8", 3, "27 of 30 right (90.0%). No threshold reaches"),
    ],
)
def test_the_truth_gives_a_threshold_or_says_why_not(batch, precision, wrong, words):
    rows = [{"text": "owl", "Real Word": "bat" if n < wrong else " Owl"} for n in range(30)]
    rows += [{"text": "owl"}, {"text": "owl", "Real Word": None}]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = ["--truth", "word=real_word", "--precision", precision, "--plot=plot.png"]
    status, said = batch(*flags, source="in.jsonl")
    assert status == 0 and "32 answered" in said and words in said
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--truth", "word=text"], "would show the model the truth"),
        (["--truth", "ward=label"], "--truth has 'ward'"),
        (["--truth", "word=none"], "no column 'none'"),
        (["--review-below", "ward=0.5"], "--review-below has 'ward'"),
        (["--precision", "0.9"], "--precision needs --truth"),
    ],
)
def test_a_wrong_name_is_refused_before_any_row(batch, engine, flags, words):
    Path("in.csv").write_text("text,label\na,a\n")
    status, said = batch(*flags)
    assert status == 1 and words in said and not engine.jobs


@pytest.mark.parametrize(
    ("cell", "right", "wrong"),
    [
        ("1234.5", "$1,234.50", "1234"),
        ('"2018-12-25"', "25/12/2018", "24/12/2018"),
        ('"007"', "007", "7"),
        ("true", "Yes", "no"),
        (None, "N/A", "0"),
        ('["a", 1.0]', '["a", 1]', "a, 1"),
    ],
)
def test_the_truth_may_be_in_any_spelling(cell, right, wrong):
    assert agrees(cell, right) and not agrees(cell, wrong)


def test_a_truth_that_no_line_has_is_refused_before_any_row(batch, engine):
    Path("in.jsonl").write_text('{"text": "owl", "label": "owl"}')
    status, said = batch("--truth", "word=lable", source="in.jsonl")
    assert status == 1 and "no key 'lable'" in said and not engine.jobs


@pytest.mark.parametrize("source", ["in.xlsx", "in.jsonl"])
@pytest.mark.parametrize("is_finished", [False, True])
def test_a_truth_that_cannot_be_read_costs_no_answer(batch, source, is_finished):
    book = Workbook()
    for row in (["text", "label"], ["owl", "owl"], ["bat", "#N/A"]):  # as a lookup leaves it
        book.active.append(row)
    book.save("in.xlsx")
    lines = [{"text": "owl", "label": "owl"}, {"text": "bat", "Label": "a", "LABEL": "b"}]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    if is_finished:
        batch(source=source)
    status, said = batch("--truth", "word=label", "--scores", source=source)
    assert status == 0 and "2 answered" in said and "1 of 1 right" in said
