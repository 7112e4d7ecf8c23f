"""vLLM's CPU model runner, taught to verify the scheduler's drafts.

vLLM's own speculation turns off `logit_bias` and `min_p` for every request. This samples each
drafted position with the ordinary sampler, for as long as the samples agree with the draft. A
request draws just what it would have drawn without a draft, so even a seed keeps its answer.
"""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import torch
from vllm.v1.outputs import LogprobsTensors, SamplerOutput
from vllm.v1.worker.cpu_model_runner import CPUModelRunner

from logitgate.engine.vllm.sampler_hooks import SamplerHooks

_NO_TOKEN = -1


class VerifyingCpuRunner(CPUModelRunner):  # type: ignore[misc]
    hooks: SamplerHooks

    def _prepare_inputs(self, scheduler_output: Any, num_scheduled_tokens: Any) -> Any:
        """Asks for logits at every drafted position. The drafts take the place of vLLM's."""
        prepared = super()._prepare_inputs(scheduler_output, num_scheduled_tokens)
        if not (by_request := scheduler_output.scheduled_spec_decode_tokens):
            return prepared
        drafts = [by_request.get(request, []) for request in self.input_batch.req_ids]
        ends = np.cumsum(num_scheduled_tokens).tolist()
        spans = (range(end - len(draft) - 1, end) for draft, end in zip(drafts, ends, strict=True))
        positions = torch.tensor([position for span in spans for position in span])
        return positions, drafts, max(map(len, drafts)) + 1

    def _sample(self, logits: torch.Tensor, drafts: list[list[int]] | None) -> SamplerOutput:
        first_rows = np.cumsum([0, *(len(draft) + 1 for draft in drafts or ())])[:-1]
        output = super()._sample(logits if drafts is None else logits[first_rows], None)
        if drafts is None:
            return output
        sampled, drafts = (
            output.sampled_token_ids.tolist(),
            self._certain(logits, drafts, first_rows),
        )
        while agreeing := [i for i, draft in enumerate(drafts) if _begins(draft, sampled[i])]:
            rows = first_rows + [len(tokens) * (i in agreeing) for i, tokens in enumerate(sampled)]
            following = self._sample_again(logits[rows], agreeing)
            for index in agreeing:
                sampled[index].append(following[index])
        return _padded(sampled, output.logprobs_tensors)

    def _certain(self, logits: torch.Tensor, drafts: list[list[int]], rows: Any) -> list[list[int]]:
        """A seeded request's draft ends where its first choice is masked.

        The processor may take another token there, and the later draws would then be lost.
        """
        assert self.hooks.unmasked is not None
        is_allowed = logits.gather(1, self.hooks.unmasked.wanted[:, None]).isfinite().flatten()
        seeded = self.input_batch.sampling_metadata.generators
        return [
            list(compress(draft, is_allowed[row:].cumprod(0))) if index in seeded else draft
            for index, (draft, row) in enumerate(zip(drafts, rows, strict=True))
        ]

    def _sample_again(self, logits: torch.Tensor, wanted: list[int]) -> list[int]:
        """A token for each request. Only those that are `wanted` draw from their seeds."""
        metadata = self.input_batch.sampling_metadata
        generators = {i: metadata.generators[i] for i in wanted if i in metadata.generators}
        metadata = replace(metadata, generators=generators, max_num_logprobs=None)
        tokens: list[int] = self.sampler(logits, metadata).sampled_token_ids.flatten().tolist()
        return tokens


def _begins(draft: list[int], sampled: list[int]) -> bool:
    return draft[: len(sampled)] == sampled


def _padded(sampled: list[list[int]], logprobs: LogprobsTensors | None) -> SamplerOutput:
    """Requests with logprobs get no drafts, so copies can stand in for their later positions."""
    width = max(map(len, sampled))
    tokens = torch.tensor([row + [_NO_TOKEN] * (width - len(row)) for row in sampled])
    if logprobs is not None:
        logprobs = LogprobsTensors(*(part.repeat_interleave(width, 0) for part in logprobs[:3]))
    return SamplerOutput(tokens.int(), logprobs)
