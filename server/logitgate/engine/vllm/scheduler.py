"""The seam: a vLLM scheduler that masks, jumps and vetoes. It runs in the engine's process.

A logits processor cannot skip a step, so this overrides private methods of vLLM's scheduler.
`compatibility.py` checks at start-up that they are the ones this was written for.
"""

import sys
from itertools import islice, takewhile
from operator import eq
from typing import Any

import numpy as np
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.output import GrammarOutput, NewRequestData, SchedulerOutput
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.request import Request, RequestStatus
from vllm.v1.structured_output.request import StructuredOutputRequest

from logitgate.compiling.grammar_service import GrammarService
from logitgate.engine.base import vocabulary_loader
from logitgate.engine.drafts import least_chance
from logitgate.engine.hosting import KEY, HostedProcessor, host_processor
from logitgate.engine.lifetime import end_with_parent
from logitgate.telemetry.metrics import Metrics
from logitgate_grammar import Origin

_PADDING = -1
_SMALL_BATCH = 32


class ConstrainedScheduler(Scheduler):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.vocabulary = vocabulary = vocabulary_loader(self.vllm_config.model_config)()
        options = self.vllm_config.additional_config[KEY]
        self._grammars = GrammarService(vocabulary, options["constraint_cache_bytes"], Metrics())
        self._runner_verifies_drafts = options["drafts"]
        # Torch drops the GIL at every operation. At Python's 5 ms, a compile in another thread
        # would keep it that long each time, and stretch one forward pass to seconds.
        sys.setswitchinterval(5e-5)
        end_with_parent()
        self._mask_words = -(-vocabulary.size // 32)
        # The model runner keeps its own copy of each history, made of what it sampled.
        # These requests have departed from that copy.
        self._rewritten: set[str] = set()
        self._announcements: list[NewRequestData] = []
        self._traces: dict[str, list[Origin]] = {}

    def add_request(self, request: Request) -> None:
        extra_args = request.sampling_params and request.sampling_params.extra_args
        if extra_args and KEY in extra_args:
            # Popped, or each announcement would carry the constraint to the workers again.
            hosted = host_processor(extra_args.pop(KEY), self._grammars)
            request.structured_output_request = StructuredOutputRequest(
                params=StructuredOutputsParams(json_object=True),  # required, and never read
                _grammar=hosted,
            )
            request.status = RequestStatus.WAITING_FOR_STRUCTURED_OUTPUT_GRAMMAR
        super().add_request(request)

    def schedule(self, *args: Any, **kwargs: Any) -> SchedulerOutput:
        if self._runner_verifies_drafts:
            self._draft()
        output = super().schedule(*args, **kwargs)
        output.scheduled_new_reqs += self._announcements
        self._announcements = []
        # This also covers resumed requests on the V2 runner, which vLLM announces by itself.
        self._rewritten.difference_update(data.req_id for data in output.scheduled_new_reqs)
        self._rewritten -= output.finished_req_ids
        return output

    def _draft(self) -> None:
        chance = least_chance(len(self.running))
        for request in self.running:
            if _may_draft(request):
                request.spec_token_ids = _hosted(request).draft(request.all_token_ids, chance)

    def make_spec_decoding_stats(self, *args: Any, **kwargs: Any) -> Any:
        """vLLM has counters only for drafts of its own."""
        return super().make_spec_decoding_stats(*args, **kwargs) if self.num_spec_tokens else None

    def get_grammar_bitmask(self, scheduler_output: SchedulerOutput) -> GrammarOutput | None:
        if not scheduler_output.has_structured_output_requests:
            return None
        scheduled = map(self.requests.get, scheduler_output.num_scheduled_tokens)
        constrained = [
            r for r in scheduled if r and r.use_structured_output and not r.is_prefill_chunk
        ]
        if not constrained:
            return None
        names = [request.request_id for request in constrained]
        drafts = [scheduler_output.scheduled_spec_decode_tokens.get(name, []) for name in names]
        # A new array each step: a worker may still be copying the last one.
        masks = np.empty((len(constrained) + sum(map(len, drafts)), self._mask_words), np.int32)
        rows = iter(masks)
        for request, draft in zip(constrained, drafts, strict=True):
            _hosted(request).fill_mask(*islice(rows, len(draft) + 1))
        return GrammarOutput(names, masks, [len(draft) - draft.count(_PADDING) for draft in drafts])

    def update_from_output(self, *args: Any, **kwargs: Any) -> Any:
        batches = super().update_from_output(*args, **kwargs)
        if self._traces:
            for output in (output for batch in batches.values() for output in batch.outputs):
                if output.request_id in self._traces:
                    # The one free-form field that reaches the front end with every step.
                    output.kv_transfer_params = {KEY: self._traces[output.request_id]}
            self._traces.clear()
        return batches

    def _update_request_with_output(
        self, request: Request, new_token_ids: list[int], is_stale: bool = False
    ) -> tuple[list[int], bool]:
        emitted: list[int] | None = new_token_ids
        if request.use_structured_output:
            emitted = self._advance(request, new_token_ids, is_stale)
        if emitted is None:
            request.status = RequestStatus.FINISHED_ERROR
            return [], True
        emitted, stopped = super()._update_request_with_output(request, emitted, is_stale)
        if stopped and request.use_structured_output:
            request.stop_reason = _hosted(request).report
        return emitted, stopped

    def _advance(self, request: Request, sampled: list[int], is_stale: bool) -> list[int] | None:
        hosted = _hosted(request)
        emitted = hosted.advance(*sampled)
        if hosted.traced:
            self._traces[request.request_id] = hosted.origins
        if emitted is None or emitted == sampled:
            return emitted
        if not is_stale:  # stale: preempted since, and starting over anyway
            self._rewind(request, sampled, emitted)
        # Until its first announcement, V1 drops a vetoed token by itself. Leaving it to do so
        # keeps the penalties of a request that never jumps.
        if hosted.jumps or self.use_v2_model_runner:
            self._rewritten.add(request.request_id)
        return emitted

    def _rewind(self, request: Request, sampled: list[int], emitted: list[int]) -> None:
        """Keeps the KV of verified drafts. After a veto, the last position is computed again."""
        kept = sum(takewhile(bool, map(eq, sampled[:-1], emitted)))
        request.num_computed_tokens = request.num_tokens + min(kept, len(emitted) - 1)

    def _make_cached_request_data(
        self, running_reqs: list[Request], resumed_reqs: list[Request], *rest: Any
    ) -> Any:
        """Sends rewritten requests as new ones, even when they resume from a preemption."""
        rewritten = self._rewritten
        self._announcements = [
            self._announce(r) for r in (*running_reqs, *resumed_reqs) if r.request_id in rewritten
        ]
        return super()._make_cached_request_data(
            [request for request in running_reqs if request.request_id not in rewritten],
            [request for request in resumed_reqs if request.request_id not in rewritten],
            *rest,
        )

    def _announce(self, request: Request) -> NewRequestData:
        blocks = self.kv_cache_manager.get_block_ids(request.request_id)
        data = NewRequestData.from_request(request, blocks)
        if self.use_v2_model_runner:
            data.prefill_token_ids = request._all_token_ids  # not copied, as in vLLM
        else:
            data.prompt_token_ids = request.all_token_ids.copy()
        return data


class AsyncConstrainedScheduler(ConstrainedScheduler, AsyncScheduler):  # type: ignore[misc]
    """For the V2 runner, which starts a step on the last one's samples before they are read."""

    max_num_scheduled_tokens: int

    def schedule(self, *args: Any, **kwargs: Any) -> SchedulerOutput:
        budget = self.max_num_scheduled_tokens
        if self._should_wait():
            self.max_num_scheduled_tokens = 0
        try:
            return super().schedule(*args, **kwargs)
        finally:
            self.max_num_scheduled_tokens = budget

    def _should_wait(self) -> bool:
        """A jump wastes the step that was started ahead. If all may jump, none is started.

        In a large batch, the processors' own time is the greater loss, and overlap hides it.
        """
        if len(running := self.running) > _SMALL_BATCH:
            return False
        all_jump = all(r.use_structured_output and _hosted(r).jumps for r in running)
        return all_jump and any(request.num_output_placeholders for request in running)

    def _rewind(self, request: Request, sampled: list[int], emitted: list[int]) -> None:
        """Also disowns the step in flight, which goes on from the wrong history."""
        super()._rewind(request, sampled, emitted)
        request.num_output_placeholders = len(emitted)  # vLLM counts them down to none
        request.num_stale_output_tokens = request.num_in_flight_tokens
        request.drop_stale_output = True


def _may_draft(request: Request) -> bool:
    """A penalty would miss the draft's tokens. Other penalties, and logprobs, rule out jumps."""
    jumps = request.use_structured_output and _hosted(request).jumps
    unpenalised = request.sampling_params.repetition_penalty == 1
    return bool(jumps and unpenalised and not request.is_prefill_chunk)


def _hosted(request: Request) -> HostedProcessor:
    hosted: HostedProcessor = request.structured_output_request.grammar
    return hosted
