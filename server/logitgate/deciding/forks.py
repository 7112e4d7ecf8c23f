"""Where the options' tokens part ways. Only there does the model have to be asked."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Tokens = tuple[int, ...]

_IMPOSSIBLE = -1000.0
"""In place of a logprob of minus infinity, which could not be divided by a prior."""


class Fork(NamedTuple):
    stem: Tokens
    """What its options begin with."""
    branches: Mapping[int, list[int]]
    """The options that go on with each token."""


def forks_of(answers: Sequence[Tokens]) -> list[Fork]:
    """Stems come before their branches. Raises ValueError if one answer begins another."""
    forks, groups = [], [(0, list(range(len(answers))))]
    while groups:
        depth, options = groups.pop()
        branches = defaultdict(list)
        for option in options:
            if depth == len(answers[option]):
                raise ValueError([option, next(other for other in options if other != option)])
            branches[answers[option][depth]].append(option)
        if len(branches) > 1:
            forks.append(Fork(answers[options[0]][:depth], dict(branches)))
        groups += [(depth + 1, group) for group in branches.values() if len(group) > 1]
    return forks


def option_logprobs(forks: Sequence[Fork], weights: Sequence[Mapping[int, float]]) -> list[float]:
    """`weights` has the logprobs of each fork's tokens, up to a constant."""
    logprobs = [0.0] * sum(map(len, forks[0].branches.values()))
    for fork, weighed in zip(forks, weights, strict=True):
        shares = normalised([weighed.get(token, _IMPOSSIBLE) for token in fork.branches])
        for options, share in zip(fork.branches.values(), shares, strict=True):
            for option in options:
                logprobs[option] += share
    return logprobs


def normalised(logs: Sequence[float]) -> list[float]:
    most = max(logs)
    total = most + math.log(math.fsum(math.exp(log - most) for log in logs))
    return [log - total for log in logs]
