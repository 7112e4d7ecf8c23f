"""The probabilities that the worker takes from the logits before the mask."""

from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from logitgate.engine.vllm.glances import Glance


class Allocations(TorchDispatchMode):
    """Notes the largest tensor that is made."""

    largest = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.largest = max(self.largest, *(each.nbytes for each in tree_leaves(result)))
        return result


def test_a_large_batch_gets_exact_probabilities_in_little_memory():
    logits = torch.randn(300, 50_000, generator=torch.manual_seed(0)).bfloat16()
    expected = logits.double().softmax(-1)
    names, sampled = [*map(str, range(300))], torch.arange(300)[:, None]
    with Allocations() as before:
        glance = Glance(logits, names, [*range(301)], SimpleNamespace(weighed=set(names[1:])))
    logits[:, 300:] = -torch.inf  # the mask
    with Allocations() as after:
        preferences = glance.preferences(sampled)
    assert max(before.largest, after.largest) <= 16 << 20
    assert preferences.odds(0, 1) == []
    for row in range(1, 300):
        (odds,) = preferences.odds(row, 1)
        assert {row, expected[row].argmax().item()} <= odds.keys()
        assert [*odds.values()] == pytest.approx(expected[row, [*odds]].tolist(), rel=1e-4)
