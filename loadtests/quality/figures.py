"""What a list of answers says about a confidence."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

_BINS = 10


class Judged(NamedTuple):
    confidence: float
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


def widest_cut(answers: Sequence[Judged], accuracy: float) -> Cut | None:
    return next((c for c in reversed(cuts(answers)) if c.right >= accuracy * c.accepted), None)
