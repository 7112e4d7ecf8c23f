"""What labelled answers say about a confidence, and about a threshold on it.

`Truth` holds a job's answers against the columns that say what is right.
"""

import json
import math
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import groupby
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from logitgate.batch.labellers import Label
from logitgate_grammar.spellings import date_readings, is_absent, read_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BINS = 10
_CANDIDATES = 10
_RISK = 0.05 / _CANDIDATES
"""Each candidate's share, so that the bound holds for whichever is picked (Bonferroni)."""
_parsed = json.JSONDecoder(parse_float=Decimal, parse_int=Decimal).decode
_BOOLEANS = {True: ("true", "yes", "y", "1"), False: ("false", "no", "n", "0")}


class Judged(NamedTuple):
    confidence: float
    """Minus infinity for one that no threshold accepts."""
    is_right: bool


class Cut(NamedTuple):
    """The answers with a confidence of at least `threshold`."""

    threshold: float
    accepted: int
    right: int


def auroc(answers: Sequence[Judged]) -> float | None:
    """The chance that a right answer has a higher confidence than a wrong one."""
    right = [each.confidence for each in answers if each.is_right]
    wrong = sorted(each.confidence for each in answers if not each.is_right)
    if not (right and wrong):
        return None
    return fmean(bisect_left(wrong, each) + bisect_right(wrong, each) for each in right) / (
        2 * len(wrong)
    )


def bins(answers: Sequence[Judged]) -> list[tuple[float, float, int]]:
    """For each tenth of the scale: the mean confidence, the share that is right, and how many."""
    groups = groupby(sorted(answers), lambda each: min(int(each.confidence * _BINS), _BINS - 1))
    columns = [list(zip(*group, strict=True)) for _, group in groups]
    return [(fmean(confidences), fmean(right), len(right)) for confidences, right in columns]


def calibration_error(answers: Sequence[Judged]) -> float:
    return sum(abs(said - found) * count for said, found, count in bins(answers)) / len(answers)


def cuts(answers: Sequence[Judged]) -> list[Cut]:
    """From the highest threshold down. None divides answers of equal confidence."""
    by_threshold, right = {}, 0
    for accepted, (confidence, is_right) in enumerate(sorted(answers, reverse=True), 1):
        right += is_right
        by_threshold[confidence] = Cut(confidence, accepted, right)
    return list(by_threshold.values())


def fewest_labels(precision: float) -> int:
    """With fewer, not even answers that are all right would show it."""
    return math.ceil(math.log(_RISK) / math.log(precision))


def safe_cut(answers: Sequence[Judged], precision: float) -> Cut | None:
    """The widest of a few cuts whose precision on new rows is that high, with 95% confidence.

    The candidates depend on the confidences alone, and each gets Clopper and Pearson's bound.
    """
    from scipy.special import betaincinv  # which takes long to import

    least = fewest_labels(precision)
    wide = [cut for cut in cuts(answers) if cut.accepted >= least and cut.threshold > -math.inf]
    places = {step * (len(wide) - 1) // (_CANDIDATES - 1) for step in range(_CANDIDATES)}
    for cut in (wide[place] for place in sorted(places, reverse=True) if wide):
        if cut.right and betaincinv(cut.right, cut.accepted - cut.right + 1, _RISK) >= precision:
            return cut
    return None


def plot(tasks: Mapping[str, Mapping[str, Sequence[Judged]]]) -> "Figure":
    """A row for each task, and in it a line for each of its lists of answers."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.6 * len(tasks)), layout="constrained")
    grid = figure.subplots(len(tasks), 2, squeeze=False)
    for (task, lines), (calibration, acceptance) in zip(tasks.items(), grid, strict=True):
        for name, answers in lines.items():
            tenths = bins([each for each in answers if each.confidence >= 0])
            said, found, counts = zip(*tenths, strict=True) if tenths else ((), (), ())
            calibration.scatter(
                said, found, [10 + 400 * n / len(answers) for n in counts], alpha=0.7
            )
            points = [(c.accepted / len(answers), c.right / c.accepted) for c in cuts(answers)]
            acceptance.plot(*zip(*points, strict=True), label=name.replace("$", r"\$"))
        calibration.plot([0, 1], [0, 1], color="0.8", zorder=0)
        calibration.set_title(f"{task}: calibration", parse_math=False)
        calibration.set(xlabel="confidence", ylabel="share that is right")
        acceptance.set_title(f"{task}: what a threshold accepts", parse_math=False)
        acceptance.set(xlabel="share accepted", ylabel="share that is right", ylim=(0, 1.03))
        acceptance.legend(fontsize="small")
    return figure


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
    answer = _parsed(cell or "null")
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
    with suppress(ValueError):
        return bool(answer == _parsed(truth))
    return False


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
