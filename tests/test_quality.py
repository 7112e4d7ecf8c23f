"""The figures that `make quality` reports, and the files that it reads."""

import json
import lzma
import math
import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadtests.quality.data import DataError, Draw, tasks_in
from loadtests.quality.methods import Result, _values
from loadtests.quality.showing import table
from logitgate.batch import thresholds
from logitgate.batch.thresholds import Cut, Judged, plot, safe_cut

ALL = Draw(items=99, labels=99, seed=0)
ROWS = [{"text": "Caf\u00e9 bill", "label": "billing"}, {"text": "Late", "label": 7}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
ANSWERS = [Judged(0.95, True), Judged(0.75, True), Judged(0.75, False), Judged(0.15, False)]


@given(st.lists(st.builds(Judged, st.sampled_from([0, 0.3, 0.5, 1]), st.booleans())))
def test_auroc_counts_the_pairs_in_the_right_order(answers):
    right, wrong = ([c for c, is_right in answers if is_right == x] for x in (True, False))
    pairs = [(a > b) + (a == b) / 2 for a in right for b in wrong]
    assert thresholds.auroc(answers) == (pytest.approx(sum(pairs) / len(pairs)) if pairs else None)


def test_calibration_and_thresholds():
    assert thresholds.calibration_error(ANSWERS) == pytest.approx((0.05 + 2 * 0.25 + 0.15) / 4)
    assert safe_cut(ANSWERS, 0.6) is None
    assert safe_cut(ANSWERS * 200, 0.9) == Cut(0.95, accepted=200, right=200)
    assert safe_cut(ANSWERS * 200, 0.6) == Cut(0.75, accepted=600, right=400)


@pytest.mark.parametrize("precision", [0.7, 0.8, 0.9])
def test_a_promised_precision_holds_on_unseen_rows(precision):
    chance, kept = random.Random(0), []
    answers = [Judged(c := chance.random() ** 0.4, chance.random() < c) for _ in range(2000)]
    for _ in range(200):
        chance.shuffle(answers)
        if cut := safe_cut(answers[:1000], precision):
            kept.append(fmean(a.is_right for a in answers[1000:] if a.confidence >= cut.threshold))
    assert len(kept) > 100 and sum(share < precision for share in kept) <= 10


def test_the_table_and_the_plot(tmp_path):
    results = [Result("Quotes", ANSWERS, 2, 0.5, verbatim=1), Result("Silent", [], 2, 0.5, 0)]
    assert table(results, 0.9).splitlines()[2] == (
        "| Quotes | 50% | 100% | 0.67 | 0.80 from 0.75 | 0.88 | 0.18 | 0% | 0.5 |"
    )
    plot({"$a_$.jsonl": {"$a_$": ANSWERS, "Silent": []}}).savefig(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_stock_vllms_confidence_covers_the_value_and_its_closing_quote():
    pieces = {'{"a': 0.1, '": "': 0.1, "Os": 0.5, "lo": 0.5, '",': 0.5, ' "b": null}': 0.1}
    tokens = [{"token": piece, "logprob": math.log(p)} for piece, p in pieces.items()]
    choice = {"message": {"content": "".join(pieces)}, "logprobs": {"content": tokens}}
    assert _values({"choices": [choice]}) == {"a": ("Oslo", pytest.approx(0.125))}


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", LINES.encode()),
        ("a.JSONL", ("\n" + LINES + "\n").replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.jsonl.xz", lzma.compress(LINES.strip().encode())),
    ],
)
def test_files_load_as_they_are_saved(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    [task] = tasks_in(tmp_path, ALL)
    pairs = {(row.text, row.label) for row in task.rows}
    assert pairs == {("Caf\u00e9 bill", "billing"), ("Late", "7")}


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.jsonl", LINES.encode("utf-16"), "UTF-8"),
        ("a.jsonl", LINES.encode("cp1252"), "UTF-8"),
        ("a.jsonl", LINES.encode() + b"{oops", "line 3"),
        ("a.jsonl", LINES.encode() + b'{"label": "a"}', "line 3, text"),
        ("a.jsonl", b'{"text": "a", "label": "b"}', "one label"),
        ("a.jsonl.xz", LINES.encode(), "xz"),
        ("a.csv", b"text,label", "no folder with a .jsonl file"),
    ],
)
def test_a_bad_file_gets_its_cause_named(tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(DataError, match=words):
        tasks_in(tmp_path, ALL)


def test_rows_with_one_intent_are_asked_for_the_same_slots(tmp_path):
    rows = [{"text": "", "intent": i, "slots": {s: None}} for i, s in ("ax", "ay", "bz")]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert tasks_in(tmp_path, ALL)[0].slots == {"a": ["x", "y"], "b": ["z"]}
