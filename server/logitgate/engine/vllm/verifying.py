"""Verifies drafts on the V2 model runner: those of vLLM's drafters, and ours where it has none.

Each position is sampled as it would be without a draft, and the samples stand for as long as they
agree with it. That accepts as often as rejection sampling does, and a seed keeps its answer too.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from vllm.utils.torch_utils import async_tensor_h2d

from logitgate.workers.drafts import MAX_DRAFT

MOST_DRAFTING = 8
"""Requests in a batch that gets our drafts. One draft costs all of them their full CUDA graph."""


def verify_drafts(runner: Any) -> None:
    from vllm.v1.worker.gpu.spec_decode import rejection_sampler  # slow, and only for workers

    if not runner.speculative_config:
        _take_our_drafts(runner)
        runner.sample = partial(_sample_our_drafts, runner.sample)
        return
    runner.sample = partial(_sample_within_limits, runner.sample)
    is_greedy = runner.speculative_config.draft_sample_method == "greedy"
    if is_greedy and not runner.vllm_config.watermark_config:
        rejection_sampler.rejection_sample = _sample_and_match


def _take_our_drafts(runner: Any) -> None:
    """They come with the step, and cost the runner what a jump does. Other steps stay as they are.

    With a speculative config, CUDA graphs would be captured for steps with drafts instead.
    """
    from vllm.v1.worker.gpu import model_runner

    states, prepare, sort = (
        runner.req_states,
        runner.prepare_inputs,
        model_runner.sort_batch_req_ids,
    )
    states.draft_tokens = states.draft_tokens.new_zeros(states.max_num_reqs, MAX_DRAFT)
    # Attention backends count on rows of one token to come first.
    model_runner.sort_batch_req_ids = lambda counts, _, width: sort(counts, {}, width)

    def prepare_inputs(scheduled: Any, *rest: Any, **named: Any) -> Any:
        if not (drafts := scheduled.scheduled_spec_decode_tokens):
            return prepare(scheduled, *rest, **named)
        rows = [[states.req_id_to_index[name], *draft] for name, draft in drafts.items()]
        table = _to_device([row + [0] * (1 + MAX_DRAFT - len(row)) for row in rows], runner.device)
        states.draft_tokens[table[:, 0]] = table[:, 1:]
        width, runner.decode_query_len = runner.decode_query_len, 1 + MAX_DRAFT
        batch = prepare(scheduled, *rest, **named)
        runner.decode_query_len = width
        return batch

    runner.prepare_inputs = prepare_inputs


def _sample_our_drafts(sample: Callable[..., Any], hidden: Any, batch: Any, masks: Any) -> Any:
    """With no drafter, vLLM samples every row and counts on only the first of each request."""
    output, taken, rejected = result = sample(hidden, batch, masks)
    if batch.num_draft_tokens:
        drawn, read = output.sampled_token_ids.flatten(), batch.input_ids[batch.logits_indices]
        output.sampled_token_ids, accepted = _match(drawn, read, batch.cu_num_logits, MAX_DRAFT)
        taken += accepted
        rejected -= accepted
    return result


def _sample_within_limits(sample: Callable[..., Any], hidden: Any, batch: Any, masks: Any) -> Any:
    """Drops what was sampled under masks that were only filler.

    To cut the draft instead would skew the samples of a drafter that samples too.
    """
    _, taken, rejected = result = sample(hidden, batch, masks)
    if limits := getattr(masks, "limits", None):  # vLLM warms up with masks of its own
        most = _to_device([limits.get(name, masks.stride) for name in batch.req_ids], taken.device)
        excess = (taken - most).clamp(min=0).to(taken.dtype)
        taken -= excess
        rejected += excess
    return result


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


def _to_device(numbers: list[Any], device: torch.device) -> torch.Tensor:
    tensor: torch.Tensor = async_tensor_h2d(numbers, dtype=torch.int64, device=device)
    return tensor
