"""The seam: a vLLM scheduler that masks, jumps and vetoes. It runs in the engine's process.

A logits processor cannot skip a step, so this overrides private methods of vLLM's scheduler.
`seam.py` checks at start-up that they are the ones this was written for.
"""

import atexit
import gc
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress
from math import inf
from typing import Any

from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.core.sched.output import (
    CachedRequestData,
    GrammarOutput,
    NewRequestData,
    SchedulerOutput,
)
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine import EngineCoreOutput, EngineCoreOutputs
from vllm.v1.engine.core import EngineCoreProc
from vllm.v1.request import Request, RequestStatus
from vllm.v1.structured_output.request import StructuredOutputRequest

from logitgate.engine.base import FORCED, KEY, vocabulary_loader
from logitgate.engine.batch_masks import BatchMasks
from logitgate.engine.dispatch import Dispatcher
from logitgate.engine.hardware import end_with_parent, usable_cores
from logitgate.engine.scoring import Scoring, UnmaskedChoices
from logitgate.engine.sequences import EngineSequence, shared_length
from logitgate.engine.vllm import releases
from logitgate.engine.vllm.recurrent import RecurrentStates, has_recurrent_states
from logitgate.engine.vllm.sampler_hooks import ATTRIBUTE, Masks
from logitgate.engine.vllm.verifying import MOST_DRAFTING
from logitgate.settings import Limits
from logitgate.workers.channel import Addresses
from logitgate.workers.drafts import MAX_DRAFT, SEARCHED_TOKENS
from logitgate.workers.messages import DraftCost, TopProbs
from logitgate.workers.pool import running_workers
from logitgate_grammar import Vocabulary

_POSITIONS_PER_STEP = 16
"""On a CPU, reading the weights for a step costs about as much as computing so many positions."""
_MOST_DRAFTING_ON_V1 = 128
_STATS_SECONDS = 0.1
_NEW_OBJECTS_PER_COLLECTION = 50_000
"""At Python's 700, the collector would run in every step of a large batch."""


@dataclass
class _Late:
    """A request that sits steps out, until its worker has dealt with its last sample."""

    request: Request
    sampled: list[int]
    """Empty unless the model runner's history ends with them."""
    read_ahead: list[int]
    """What a step that was started ahead has read beyond the request's history."""
    logprobs: Callable[[int], Any] | None = None
    """Those of so many of the sampled tokens, if the request wants them."""


class ConstrainedScheduler(Scheduler):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.use_v2_model_runner = releases.has_v2_runner(self.vllm_config)
        options = self.vllm_config.additional_config[KEY]
        self.vocabulary = vocabulary_loader(self.vllm_config.model_config)()
        self._workers, self._masks = _dispatcher(self.vllm_config, self.vocabulary), BatchMasks()
        self._recurrent = RecurrentStates(self) if has_recurrent_states(self) else None
        # A recurrent state could not forget the part of a draft that is turned down.
        self._has_own_drafts = options["drafts"] and not self._recurrent
        end_with_parent()
        gc.set_threshold(_NEW_OBJECTS_PER_COLLECTION, 5)
        # vLLM would ask each grammar again, about each sample and each draft.
        manager = self.structured_output_manager
        manager.accept_tokens = lambda *_: True
        manager.validate_tokens = manager.trim_spec_tokens = lambda _, draft: draft
        # The model runner keeps its own copy of each history, made of what it sampled.
        # These requests have departed from that copy.
        self._rewritten: set[str] = set()
        self._late: dict[str, _Late] = {}
        self._late_outputs: list[tuple[int, EngineCoreOutput, Any]] = []
        self._unhosted: set[str] = set()
        """The requests that need no worker."""
        self._stats_due = 0.0
        self._moved_at = time.monotonic()
        EngineCoreProc.stuck_seconds = lambda engine: engine.scheduler.stuck_seconds()

    def stuck_seconds(self) -> float:
        """The front end asks for it by name."""
        moved_at = max(self._moved_at, self._workers.heard_at)
        return time.monotonic() - moved_at if self.requests else 0.0

    def add_request(self, request: Request) -> None:
        if not self.requests:
            self._moved_at = time.monotonic()
        extra_args = request.sampling_params and request.sampling_params.extra_args
        if extra_args and KEY in extra_args:
            # Popped, or each resubmission would carry the constraint to the model runner.
            prompt = (
                request.prompt_token_ids[-SEARCHED_TOKENS:] if self._drafts_for(request) else None
            )
            _mask_by(
                self._workers.open(request.request_id, extra_args.pop(KEY), prompt).started, request
            )
            request.status = RequestStatus.WAITING_FOR_STRUCTURED_OUTPUT_GRAMMAR
        elif extra_args and FORCED in extra_args:
            _mask_by(Scoring(extra_args.pop(FORCED), self.vocabulary), request)
        if not isinstance(_grammar_of(request), Future):
            self._unhosted.add(request.request_id)
        super().add_request(request)

    def _drafts_for(self, request: Request) -> bool:
        """A penalty would miss the draft's tokens. The others, and logprobs, rule out jumps."""
        return bool(self._has_own_drafts and request.sampling_params.repetition_penalty == 1)

    def _draft_cost(self) -> DraftCost | None:
        """Of ours. The more requests share a step, the less one that is saved is worth."""
        running = len(self.running)
        most = MOST_DRAFTING if self.use_v2_model_runner else _MOST_DRAFTING_ON_V1
        is_drafting = self._has_own_drafts and running <= most
        return DraftCost(running / (running + _POSITIONS_PER_STEP)) if is_drafting else None

    def _exchange(self) -> None:
        self._workers.exchange(has_free_requests=bool(self._unhosted))

    def schedule(self, *args: Any, **kwargs: Any) -> SchedulerOutput:
        self._exchange()
        for late in list(self._late.values()):
            self._resume(late)
        self._set_drafts()
        if self._recurrent:
            self._recurrent.restart_spoiled()
        output = super().schedule(*args, **kwargs)
        if output.total_num_scheduled_tokens:
            self._moved_at = time.monotonic()
        return output

    def _set_drafts(self) -> None:
        if self.num_spec_tokens:  # the runner's drafts go on from the history that it has
            for name in chain(self._rewritten, self._late):
                self.requests[name].spec_token_ids = []
        elif self._draft_cost():
            for request in filter(self._takes_our_draft, self.running):
                request.spec_token_ids = hosted_by(request).draft()

    def _takes_our_draft(self, request: Request) -> bool:
        """V2 has no M-RoPE positions for a draft that follows resubmitted tokens."""
        name, is_due = request.request_id, not request.is_prefill_chunk
        is_blind = self.use_v2_model_runner and self.model_uses_mrope and name in self._rewritten
        return is_due and not (
            request.num_output_placeholders or is_blind or name in self._unhosted
        )

    def _free_request(self, request: Request, *args: Any, **kwargs: Any) -> Any:
        self._workers.close(request.request_id)
        self._unhosted.discard(request.request_id)
        self._late.pop(request.request_id, None)
        self._rewritten.discard(request.request_id)
        return super()._free_request(request, *args, **kwargs)

    def make_spec_decoding_stats(self, *args: Any, **kwargs: Any) -> Any:
        """vLLM has counters only for drafts of its own."""
        return super().make_spec_decoding_stats(*args, **kwargs) if self.num_spec_tokens else None

    def make_stats(self, *of_this_step: Any, **kwargs: Any) -> Any:
        """They add up until they are taken, and each sending wakes the front end."""
        now = time.monotonic()
        if now < self._stats_due and self.running and not any(of_this_step):
            return None
        self._stats_due = now + _STATS_SECONDS
        return super().make_stats(*of_this_step, **kwargs)

    def get_grammar_bitmask(self, scheduler_output: SchedulerOutput) -> GrammarOutput | None:
        if not scheduler_output.has_structured_output_requests:
            return None
        answers = {
            name: hosted_by(request)
            for name in scheduler_output.num_scheduled_tokens
            if (request := self.requests.get(name))
            and request.structured_output_request
            and not request.is_prefill_chunk
        }
        if not answers:
            return None
        scored = frozenset(name for name, hosted in answers.items() if hosted.is_scored)
        drafts = scheduler_output.scheduled_spec_decode_tokens
        if drafts or self.num_spec_tokens:
            return self._masks_for_drafts(answers, drafts, scored)
        rows = self._masks.gather([hosted.mask for hosted in answers.values()])
        return Masks(list(answers), rows, scored=scored)

    def _masks_for_drafts(
        self,
        answers: dict[str, EngineSequence],
        drafts: dict[str, list[int]],
        scored: frozenset[str],
    ) -> Masks:
        """A request may take as many tokens as it has true masks. Its other rows are filler."""
        if self.num_spec_tokens:
            for name in drafts.keys() - self._rewritten:
                if name in answers and (order := answers[name].verify(drafts[name])):
                    self._workers.send(order)
            self._exchange()
        stride = 1 + (self.num_spec_tokens or MAX_DRAFT)
        rows, limits, sequels, lengths = [], {}, {}, []
        for name, hosted in answers.items():
            masks = hosted.masks(draft := drafts.get(name, []))
            if len(masks) <= len(draft):
                limits[name] = len(masks)
            if self.num_spec_tokens and any(forced := hosted.sequels(len(masks))):
                sequels[name] = forced
            lengths.append(len(draft))
            width = stride if releases.HAS_FIXED_MASK_ROWS else 1 + len(draft)
            rows += masks + masks[-1:] * (width - len(masks))
        bitmask, bounds = self._masks.gather(rows), releases.draft_bounds(lengths)
        return Masks(list(answers), bitmask, *bounds, scored, stride, limits, sequels)

    def update_from_output(self, scheduler_output: SchedulerOutput, sampled: Any) -> Any:
        known = set(self._late)
        self._submit(sampled)
        self._exchange()
        batches = super().update_from_output(scheduler_output, sampled)
        for name in self._late.keys() - known:
            late = self._late[name]
            if late.request.sampling_params.num_logprobs is not None:
                place = releases.places(sampled)[name]
                late.logprobs = partial(sampled.logprobs.slice_request, place)
        while self._late_outputs:
            client, output, logprobs = self._late_outputs.pop()
            releases.prepend(batches.setdefault(client, EngineCoreOutputs()), output, logprobs)
        return batches

    def _submit(self, output: Any) -> None:
        """Each sample that vLLM is about to pass to `_update_request_with_output`."""
        seen: UnmaskedChoices | None = getattr(output, ATTRIBUTE, None)
        choices = seen.wanted.tolist() if seen else []
        places, cost = releases.places(output), self._draft_cost()
        for name, sampled in zip(output.req_ids, output.sampled_token_ids or (), strict=False):
            request = self.requests.get(name)
            if not (sampled and request and (constraint := request.structured_output_request)):
                continue
            if request.num_stale_output_tokens and request.drop_stale_output:
                continue
            hosted, row = constraint._grammar, seen.first_rows[places[name]] if seen else 0
            wanted = choices[row : row + len(sampled)]
            if not cost and hosted.runs_on(sampled, wanted or sampled):  # or it drafts for us
                continue
            top_probs: Sequence[TopProbs] = (
                seen.top_probs(row, len(sampled)) if seen and hosted.is_scored else ()
            )
            if order := hosted.submit(sampled, wanted, top_probs, cost):
                self._workers.send(order)

    def _update_request_with_output(
        self, request: Request, new_token_ids: list[int], is_stale: bool = False
    ) -> tuple[list[int], bool]:
        if request.structured_output_request is None:
            return super()._update_request_with_output(request, new_token_ids, is_stale)  # type: ignore[no-any-return]
        hosted, gain = hosted_by(request), new_token_ids
        if not hosted.accept(new_token_ids):
            if hosted.has_failed and not hosted.is_late:
                request.status, request.stop_reason = RequestStatus.FINISHED_ERROR, None
                return [], True
            may_jump = not (self._recurrent and self.num_spec_tokens)
            gain = hosted.release(new_token_ids, self._least_jump(request) if may_jump else inf)
            if gain != new_token_ids:
                self._depart(request, new_token_ids, gain, is_stale)
        self._note_next_step(request, hosted)
        gain, stopped = super()._update_request_with_output(request, gain, is_stale)
        if gain:  # vLLM sends the stop reason with every output, so our notes travel in it
            gain, request.stop_reason = hosted.report(gain, may_hold=not stopped)
        return gain, stopped

    def _note_next_step(self, request: Request, hosted: EngineSequence) -> None:
        """Only a scheduler that starts steps ahead has to foresee jumps."""

    def _least_jump(self, request: Request) -> int:
        """Each forced token would take a step of its own, which outweighs a resubmission."""
        return 1 + int(self.num_spec_tokens)

    def _depart(
        self, request: Request, sampled: list[int], gain: list[int], is_stale: bool
    ) -> None:
        is_late = hosted_by(request).is_late
        read_ahead = sampled if request.num_in_flight_tokens else []
        if not is_stale:  # stale: preempted since, and starting over anyway
            # The KV of verified drafts is kept. After a veto, the last position is computed again.
            kept = min(shared_length(sampled[:-1], gain), len(gain) - 1)
            if not is_late and self._recurrent:
                kept = self._recurrent.keep(request, read_ahead, gain)
            self._rewind(request, request.num_tokens + (0 if is_late else kept), len(gain))
        if not is_late:
            self._rewrite(request)
        elif (late := self._late.get(request.request_id)) is not None:
            # It was preempted meanwhile, and has sampled once more.
            late.sampled, late.read_ahead = [], read_ahead
        else:
            in_step = sampled if len(sampled) == 1 and not (read_ahead or is_stale) else []
            self._late[request.request_id] = _Late(request, in_step, read_ahead)

    def _rewind(self, request: Request, computed: int, gained: int) -> None:
        request.num_computed_tokens = computed

    def _rewrite(self, request: Request) -> None:
        hosted = hosted_by(request)
        # Until its first resubmission, V1 drops a vetoed token by itself. Leaving it to do so
        # keeps the penalties of a request that never jumps.
        if hosted.jumps or hosted.was_resubmitted or self.use_v2_model_runner:
            self._rewritten.add(request.request_id)

    def _resume(self, late: _Late) -> None:
        """A late gain joins the answer between steps, so that nothing is sampled twice."""
        request, hosted = late.request, hosted_by(late.request)
        if not (hosted.is_awaited or request.num_in_flight_tokens):
            del self._late[request.request_id]
            gain = hosted.take_late()
            if self._recurrent and request.num_computed_tokens == request.num_tokens:
                request.num_computed_tokens += self._recurrent.keep(request, late.read_ahead, gain)
            request.append_output_token_ids(gain)
            request.num_computed_tokens = min(request.num_computed_tokens, request.num_tokens - 1)
            if not late.sampled:
                self._rewritten.add(request.request_id)
            elif gain != late.sampled:
                self._rewrite(request)
            if gain:
                self._report_late(late, gain)

    def _report_late(self, late: _Late, gain: list[int]) -> None:
        request, hosted = late.request, hosted_by(late.request)
        if (prefill := request.take_prefill_stats()) is not None:
            prefill.finalize(self.kv_cache_manager.estimate_cached_tokens(request))
        gain, notes = hosted.report(gain, may_hold=False)
        events = request.take_events()
        output = EngineCoreOutput(
            request.request_id, gain, events=events, prefill_stats=prefill, stop_reason=notes
        )
        logprobs = late.logprobs and late.logprobs(len(gain))
        self._late_outputs.append((request.client_index, output, logprobs))

    def _preempt_request(self, request: Request, *args: Any, **kwargs: Any) -> None:
        """vLLM hashes blocks as it schedules them, and may then preempt within that very step.

        Left in the prefix cache unwritten, they would still hold another request's KV.
        """
        cache, written = self.kv_cache_manager, request.num_computed_tokens
        blocks = chain(*cache.get_blocks(request.request_id).blocks)
        cache.evict_blocks({b.block_id for b in blocks if (b.block_hash_num_tokens or 0) > written})
        if late := self._late.get(request.request_id):
            late.sampled = []  # the runner forgets them
        super()._preempt_request(request, *args, **kwargs)

    def _update_after_schedule(self, scheduler_output: SchedulerOutput) -> None:
        """Sends rewritten requests as new ones, once a KV connector has seen them as they are."""
        cached, new = scheduler_output.scheduled_cached_reqs, scheduler_output.scheduled_new_reqs
        if not self.use_v2_model_runner:  # for V2, vLLM resubmits resumed requests by itself
            for name in cached.resumed_req_ids:
                self._note_resumed(self.requests[name])
        if self._rewritten:
            if names := [name for name in cached.req_ids if name in self._rewritten]:
                new += [self._resubmit(self.requests[name]) for name in names]
                _leave_out(self._rewritten, cached)
            self._rewritten.difference_update(data.req_id for data in new)
        super()._update_after_schedule(scheduler_output)

    def _note_resumed(self, request: Request) -> None:
        # A resubmission leaves the runner without the images that it has encoded.
        if request.mm_features and request.use_structured_output and hosted_by(request).jumps:
            self._rewritten.add(request.request_id)
        # V1 must forget where a recurrent state was, and misses a preemption in an empty step.
        self.reset_preempted_req_ids.add(request.request_id)

    def _resubmit(self, request: Request) -> NewRequestData:
        hosted_by(request).was_resubmitted = True
        blocks = self.kv_cache_manager.get_block_ids(request.request_id)
        history = request._all_token_ids if self.use_v2_model_runner else None  # not copied
        data = NewRequestData.from_request(request, blocks, history, self.model_uses_mrope)
        if not self.use_v2_model_runner:
            data.prompt_token_ids = request.all_token_ids.copy()
            if not hosted_by(request).jumps:  # it will resume from the runner's copy
                data.mm_features = request.mm_features
        return data


def _leave_out(names: set[str], cached: CachedRequestData) -> None:
    stays = [name not in names for name in cached.req_ids]
    counts = cached.num_computed_tokens, cached.num_output_tokens
    for column in (cached.req_ids, cached.new_block_ids, *counts):
        column[:] = compress(column, stays)


def _mask_by(hosted: Future[EngineSequence] | Scoring, request: Request) -> None:
    unread = StructuredOutputsParams(json_object=True)
    request.structured_output_request = StructuredOutputRequest(params=unread, _grammar=hosted)


def hosted_by(request: Request) -> EngineSequence:
    hosted: EngineSequence = request.structured_output_request._grammar
    return hosted


def _grammar_of(request: Request) -> Any:
    """None for a free request. For one that is being scheduled, it is `hosted_by`."""
    return request.structured_output_request and request.structured_output_request._grammar


def _dispatcher(config: Any, vocabulary: Vocabulary) -> Dispatcher:
    with suppress(KeyError):
        return Dispatcher(Addresses.inherited(), vocabulary)
    # Ray has started this engine, perhaps on another host.
    options, stack = config.additional_config[KEY], ExitStack()
    atexit.register(stack.close)
    loader, limits = vocabulary_loader(config.model_config), Limits(**options["limits"])
    workers = running_workers(loader, limits, options["constraint_cache_bytes"], usable_cores())
    return Dispatcher(stack.enter_context(workers), vocabulary)
