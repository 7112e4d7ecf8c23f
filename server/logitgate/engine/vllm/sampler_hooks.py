"""Looks at the logits before vLLM masks them in place. It runs in the worker, on either runner.

Nothing here waits for the device: the results are copied to the host behind the sampled tokens.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import torch
from vllm.utils.torch_utils import async_tensor_h2d
from vllm.v1.core.sched.output import GrammarOutput

from logitgate.engine.scoring import RIVALS, UnmaskedChoices
from logitgate.engine.vllm import releases
from logitgate.engine.vllm.histories import keep_histories
from logitgate.engine.vllm.seam import check_seam
from logitgate.engine.vllm.verifying import MOST_DRAFTING, verify_drafts
from logitgate.workers.drafts import MAX_DRAFT

ATTRIBUTE = "logitgate_unmasked"
"""Of the model runner's output."""
_LOGITS_AT_ONCE = 1 << 22
"""vLLM gives the KV cache all the memory that its profiling leaves, and never sees this work."""


@dataclass
class Masks(GrammarOutput):  # type: ignore[misc]
    scored: frozenset[str] = field(default_factory=frozenset)
    """The requests that want probabilities."""
    stride: int = 1
    """The most rows that a request can have."""
    limits: dict[str, int] = field(default_factory=dict)
    """How many tokens a request may take, where its true masks end before its draft does."""
    sequels: dict[str, list[list[int]]] = field(default_factory=dict)
    """For each of a request's rows, the tokens that are forced if the step ends there."""


class UnmaskedLogits:
    """At one step's logits."""

    def __init__(
        self, logits: torch.Tensor, names: Sequence[str], bounds: list[int], masks: Any
    ) -> None:
        """The rows of the request `names[i]` run from `bounds[i]` to `bounds[i + 1]`.

        Until `choices`, nothing but the mask may change `logits`.
        """
        self._bounds = bounds
        self.wanted = logits.argmax(-1)
        scored = getattr(masks, "scored", ())  # vLLM warms up with masks of its own
        places = [place for place, name in enumerate(names) if name in scored] if scored else []
        self._spots = [
            (row, p, row - bounds[p]) for p in places for row in range(*bounds[p : p + 2])
        ]
        if self._spots:
            spots = async_tensor_h2d(self._spots, dtype=torch.int64, device=logits.device)
            self._rows, self._places, self._positions = spots.unbind(1)
            chunks = self._rows.split(max(_LOGITS_AT_ONCE // logits.shape[1], 1))
            parts = zip(*(_summarise(logits[chunk].float()) for chunk in chunks), strict=True)
            self._totals, self._best_logits, self._best = map(torch.cat, parts)
            self._logits = logits

    def choices(self, sampled: torch.Tensor) -> UnmaskedChoices:
        """`sampled` has a row for each request, padded where a draft was turned down."""
        if not self._spots:
            return UnmaskedChoices(self._bounds, _to_host(self.wanted))
        drawn = sampled[self._places, self._positions.clamp(max=sampled.shape[1] - 1)]
        drawn = drawn.long().clamp(0, self._logits.shape[1] - 1)
        tokens = torch.cat([self._best, drawn[:, None]], 1)
        logits = torch.cat([self._best_logits, self._logits[self._rows, drawn][:, None]], 1)
        rows = {row: index for index, (row, _, _) in enumerate(self._spots)}
        top_probs = _to_host(tokens), _to_host((logits - self._totals).exp())
        return UnmaskedChoices(self._bounds, _to_host(self.wanted), rows, *top_probs)


def _summarise(logits: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return logits.logsumexp(-1, keepdim=True), *logits.topk(RIVALS)


def _to_host(tensor: torch.Tensor) -> Any:
    """A view that is filled by the time that vLLM has the step's output."""
    return tensor.to("cpu", non_blocking=True).numpy()


def with_choices(output: Any, choices: UnmaskedChoices) -> Any:
    """Takes a model runner's output."""
    setattr(output := releases.roomy(output), ATTRIBUTE, choices)
    return output


class SamplerHooks:
    """Wraps a runner's sampling, and adds what it saw to the step's output."""

    def __init__(self, runner: Any, is_v2: bool) -> None:
        check_seam("V2" if is_v2 else "V1")
        self._runner = runner
        self._is_v2 = is_v2
        self._masks: Any = None
        self._seen: UnmaskedChoices | None = None
        self.unmasked: UnmaskedLogits | None = None
        if is_v2:
            keep_histories(runner.req_states)
            verify_drafts(runner)
            runner.sample = self._watched(runner.sample, lambda result: result[0])
        else:
            runner._sample = self._watched(runner._sample, lambda result: result)
        sample_tokens = runner.sample_tokens
        runner.sample_tokens = lambda masks: self._sample_tokens(sample_tokens, masks)

    def _sample_tokens(self, sample_tokens: Callable[[Any], Any], masks: Any) -> Any:
        self._masks, self._seen = masks, None
        if self._is_v2:
            self._watch_masking()
        elif masks is not None and (state := self._runner.execute_model_state) is not None:
            names, drafts = self._runner.input_batch.req_ids, state[0].scheduled_spec_decode_tokens
            bounds = list(accumulate((1 + len(drafts.get(name, ())) for name in names), initial=0))
            # V1 applies temperature and penalties in place, unless it has to convert the logits.
            is_spoiled = state.logits.dtype == torch.float32 and getattr(masks, "scored", ())
            logits = state.logits.clone() if is_spoiled else state.logits
            self.unmasked = UnmaskedLogits(logits, names, bounds, masks)
        output = sample_tokens(masks)
        if self._seen is None:
            return output
        if hasattr(output, "model_runner_output"):  # its tokens are still on their way to the host
            output.model_runner_output = with_choices(output.model_runner_output, self._seen)
            return output
        return with_choices(output, self._seen)

    def _watch_masking(self) -> None:
        """V2 makes its logits just before it masks them, in a part that is built with the model."""
        masker = self._runner.structured_outputs_worker
        if "apply_grammar_bitmask" in vars(masker):
            return
        apply, stride = masker.apply_grammar_bitmask, masker.mask_stride
        releases.make_room(masker, MOST_DRAFTING * MAX_DRAFT)

        def read_and_apply(logits: torch.Tensor, batch: Any, *rest: Any) -> None:
            bounds = batch.cu_num_logits_np.tolist()
            self.unmasked = UnmaskedLogits(logits, batch.req_ids, bounds, self._masks)
            masker.mask_stride = getattr(self._masks, "stride", stride)
            apply(logits, batch, *rest)

        masker.apply_grammar_bitmask = read_and_apply

    def _watched(self, sample: Callable[..., Any], output_of: Callable[[Any], Any]) -> Any:
        def watched(*args: Any, **kwargs: Any) -> Any:
            result = sample(*args, **kwargs)
            if self.unmasked is not None:
                self._seen = self.unmasked.choices(output_of(result).sampled_token_ids)
                self.unmasked = None
            return result

        return watched
