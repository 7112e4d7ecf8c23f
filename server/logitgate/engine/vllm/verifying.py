"""Verifies drafts on the V2 model runner: those of vLLM's drafters, and ours where it has none.

Each position is sampled as it would be without a draft, and the samples stand for as long as they
agree with it. That accepts as often as rejection sampling does, and a seed keeps its answer too.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from vllm.utils.torch_utils import async_tensor_h2d

from logitgate.workers.drafts import MAX_DRAFT

_NONE = -1
MOST_DRAFTING = 4
"""Requests in a batch that gets our drafts. One draft costs all of them their full CUDA graph."""


def verify_drafts(runner: Any) -> None:
    """Imports are late, since they are slow and only a worker needs them."""
    if runner.speculative_config:
        _beside_a_drafter(runner)
    else:
        _with_no_drafter(runner)


def _with_no_drafter(runner: Any) -> None:
    """A step with our drafts costs the runner what a jump does, and other steps stay as they are.

    With a speculative config, CUDA graphs would be captured for steps with drafts instead.
    """
    from vllm.v1.worker.gpu import model_runner

    states, sort = runner.req_states, model_runner.sort_batch_req_ids
    states.draft_tokens = states.draft_tokens.new_zeros(states.max_num_reqs, MAX_DRAFT)
    # Attention backends count on rows of one token to come first.
    model_runner.sort_batch_req_ids = lambda counts, _, width: sort(counts, {}, width)
    runner.prepare_inputs = partial(_prepare_inputs, runner, runner.prepare_inputs)
    runner.sample = partial(_sample_our_drafts, runner.sample)


def _beside_a_drafter(runner: Any) -> None:
    from vllm.v1.worker.gpu.spec_decode import rejection_sampler

    drafter = _Drafter(runner.sample, runner.speculator.propose)
    runner.sample, runner.speculator.propose = drafter.sample, drafter.propose
    is_greedy = runner.speculative_config.draft_sample_method == "greedy"
    if is_greedy and not runner.vllm_config.watermark_config:
        rejection_sampler.rejection_sample = _sample_and_match


def _prepare_inputs(runner: Any, prepare: Callable[..., Any], scheduled: Any, *rest: Any) -> Any:
    """Puts our drafts where the runner would keep a drafter's."""
    drafts, states = scheduled.scheduled_spec_decode_tokens, runner.req_states
    if not drafts:
        return prepare(scheduled, *rest)
    width = 1 + MAX_DRAFT
    rows = [_padded([states.req_id_to_index[name], *drafts[name]], width) for name in drafts]
    table = _to_device(rows, runner.device)
    states.draft_tokens[table[:, 0]] = table[:, 1:]
    usual_width, runner.decode_query_len = runner.decode_query_len, width
    batch = prepare(scheduled, *rest)
    runner.decode_query_len = usual_width
    return batch


def _sample_our_drafts(sample: Callable[..., Any], hidden: Any, batch: Any, masks: Any) -> Any:
    """With no drafter, vLLM samples every row and counts on only the first of each request."""
    output, taken, rejected = result = sample(hidden, batch, masks)
    if batch.num_draft_tokens:
        drawn, read = output.sampled_token_ids.flatten(), batch.input_ids[batch.logits_indices]
        output.sampled_token_ids, accepted = _match(drawn, read, batch.cu_num_logits, MAX_DRAFT)
        taken += accepted
        rejected -= accepted
    return result


class _Drafter:
    """Holds vLLM's drafter to the masks. vLLM also warms up through it, with masks of its own."""

    def __init__(self, sample: Callable[..., Any], propose: Callable[..., torch.Tensor]) -> None:
        self._sample, self._propose = sample, propose
        self._forced: torch.Tensor | None = None

    def sample(self, hidden: Any, batch: Any, masks: Any) -> Any:
        """Drops what was sampled under masks that were only filler.

        To cut the draft instead would skew the samples of a drafter that samples too.
        """
        _, taken, rejected = result = self._sample(hidden, batch, masks)
        if limits := getattr(masks, "limits", None):
            most = [limits.get(name, masks.stride) for name in batch.req_ids]
            excess = (taken - _to_device(most, taken.device)).clamp(min=0).to(taken.dtype)
            taken -= excess
            rejected += excess
        if sequels := getattr(masks, "sequels", None):
            table = np.full((len(taken), masks.stride, masks.stride - 1), _NONE)
            for place, name in enumerate(batch.req_ids):
                for row, tokens in enumerate(sequels.get(name, ())):
                    table[place, row] = _padded(tokens, masks.stride - 1)
            places = torch.arange(len(taken), device=taken.device)
            self._forced = _to_device(table, taken.device)[places, taken.long() - 1]
        return result

    def propose(self, *args: Any, **named: Any) -> torch.Tensor:
        """Forced tokens take the place of guesses, with no wait for the host and no jump."""
        drafts, forced, self._forced = self._propose(*args, **named), self._forced, None
        return drafts if forced is None else torch.where(forced == _NONE, drafts, forced)


def _sample_and_match(logits: torch.Tensor, *args: Any, **named: Any) -> tuple[torch.Tensor, ...]:
    """In place of vLLM's `rejection_sample`, for a drafter that proposes its likeliest token."""
    from vllm.v1.worker.gpu.sample.gumbel import gumbel_sample

    _, read, bounds, positions, _, slots, _, temperatures, seeds, longest, *_ = args
    drawn = gumbel_sample(
        *(logits, slots, temperatures, seeds, positions),
        apply_temperature=False,
        is_drafting=False,
        use_fp64=named["use_fp64"],
    )
    sampled, accepted = _match(drawn, read, bounds, longest)
    return sampled, accepted + 1


def _match(
    drawn: torch.Tensor, read: torch.Tensor, bounds: torch.Tensor, longest: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each request's samples in a padded row, and how many tokens of its draft they agree with.

    `drawn` and `read` have the token that came out of each position, and the one that went in.
    """
    rows = bounds[:-1, None] + torch.arange(1 + longest, device=drawn.device)
    has_draft, rows = rows + 1 < bounds[1:, None], rows.clamp(max=len(drawn) - 1)
    agrees = has_draft & (drawn == read.roll(-1))[rows]
    return drawn[rows], agrees.cumprod(1).sum(1, dtype=torch.int32)


def _padded(tokens: list[int], width: int) -> list[int]:
    return (tokens + [_NONE] * width)[:width]


def _to_device(numbers: Any, device: torch.device) -> torch.Tensor:
    tensor: torch.Tensor = async_tensor_h2d(numbers, dtype=torch.int64, device=device)
    return tensor
