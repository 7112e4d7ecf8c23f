"""Holds a job's answers against the columns that say what is right."""

import json
import math
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from logitgate.batch.labellers import Label
from logitgate.batch.thresholds import Judged, fewest_labels, safe_cut
from logitgate_grammar.spellings import date_readings, is_absent, read_number

_BOOLEANS = {True: ("true", "yes", "y", "1"), False: ("false", "no", "n", "0")}


class Truth:
    def __init__(self, columns: Mapping[str, str], precision: float) -> None:
        """`columns` are by their fields."""
        self.columns = columns
        self._precision = precision
        self.answers: dict[str, list[Judged]] = {field: [] for field in columns}

    def add(self, texts: Mapping[str, str], label: Label | None) -> None:
        """A row that failed has no label. Neither it nor one with doubts is ever accepted."""
        for field, column in self.columns.items():
            if truth := texts.get(column, "").strip():
                is_right = label is not None and agrees(label.cells[field], truth)
                confidence = label.confidence_of(field) if label and not label.doubts else -math.inf
                self.answers[field].append(Judged(confidence, is_right))

    def report(self) -> Iterator[str]:
        for field, answers in self.answers.items():
            right, count = sum(each.is_right for each in answers), len(answers)
            share = f" ({right / count:.1%})" if count else ""
            yield f"{field}: {right:,} of {count:,} right{share}. {self._advice(field, answers)}"

    def _advice(self, field: str, answers: list[Judged]) -> str:
        goal, least = f"a precision of {self._precision:g}", fewest_labels(self._precision)
        if len(answers) < least:
            return f"Too few labels: a threshold for {goal} takes at least {least:,}."
        if (cut := safe_cut(answers, self._precision)) is None:
            return f"No threshold reaches {goal} with 95% confidence. More labels may show one."
        return (
            f"The threshold {field}={cut.threshold:g} accepts {cut.accepted / len(answers):.1%} of "
            f"rows, and reaches {goal} on new rows with 95% confidence."
        )


def agrees(cell: str | None, truth: str) -> bool:
    """`cell` is JSON. `truth` is as a person typed it, in any spelling of the value."""
    answer = json.loads(cell or "null", parse_float=Decimal, parse_int=Decimal)
    match answer:
        case None | "":
            return is_absent(truth)
        case bool():
            return _folded(truth) in _BOOLEANS[answer]
        case Decimal():
            return read_number(truth) == answer
        case str():
            dates = (each.text for reading in date_readings(truth) for each in reading)
            return _folded(answer) == _folded(truth) or answer in dates
    return bool(answer == _parsed(truth))


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text, parse_float=Decimal, parse_int=Decimal)
    return None
