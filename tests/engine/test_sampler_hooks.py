"""The probabilities that the worker takes from the logits before the mask."""

from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from logitgate.engine.vllm.sampler_hooks import UnmaskedLogits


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
        unmasked = UnmaskedLogits(
            logits, names, [*range(301)], SimpleNamespace(scored=set(names[1:]))
        )
    logits[:, 300:] = -torch.inf  # the mask
    with Allocations() as after:
        choices = unmasked.choices(sampled)
    assert max(before.largest, after.largest) <= 16 << 20
    assert choices.top_probs(0, 1) == []
    for row in range(1, 300):
        (top_probs,) = choices.top_probs(row, 1)
        assert {row, expected[row].argmax().item()} <= top_probs.keys()
        assert [*top_probs.values()] == pytest.approx(
            expected[row, [*top_probs]].tolist(), rel=1e-4
        )
