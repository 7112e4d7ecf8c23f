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
from itertools import chain, takewhile
from operator import eq
from typing import Any

from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.core.sched.output import GrammarOutput, NewRequestData, SchedulerOutput
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine import EngineCoreOutput, EngineCoreOutputs
from vllm.v1.engine.core import EngineCoreProc
from vllm.v1.request import Request, RequestStatus
from vllm.v1.structured_output.request import StructuredOutputRequest

from logitgate.engine.base import FORCED, KEY, vocabulary_loader
from logitgate.engine.batch_masks import BatchMasks
from logitgate.engine.dispatch import Dispatcher
from logitgate.engine.hardware import usable_cores
from logitgate.engine.hosting import HostedAnswer
from logitgate.engine.lifetime import end_with_parent
from logitgate.engine.scoring import Scoring
from logitgate.engine.unmasked import UnmaskedChoices
from logitgate.engine.vllm import releases
from logitgate.engine.vllm.recurrent import RecurrentStates
from logitgate.engine.vllm.sampler_hooks import ATTRIBUTE, Masks
from logitgate.settings import Limits
from logitgate.workers.addresses import Addresses
from logitgate.workers.drafts import SEARCHED_TOKENS, least_chance
from logitgate.workers.messages import TopProbs
from logitgate.workers.pool import running_workers
from logitgate_grammar import Vocabulary

_PADDING = -1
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
        self._recurrent = RecurrentStates(self) if self.has_mamba_layers else None
        # A recurrent state could not forget the part of a draft that is turned down.
        self._runner_verifies_drafts = options["drafts"] and not self._recurrent
        end_with_parent()
        gc.set_threshold(_NEW_OBJECTS_PER_COLLECTION, 5)
        if self.structured_output_manager:  # it asks each grammar again, after each step
            self.structured_output_manager.accept_tokens = lambda *_: True
        # The model runner keeps its own copy of each history, made of what it sampled.
        # These requests have departed from that copy.
        self._rewritten: set[str] = set()
        self._resubmissions: list[NewRequestData] = []
        self._late: dict[str, _Late] = {}
        self._late_outputs: list[tuple[int, EngineCoreOutput]] = []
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
        return bool(
            self._runner_verifies_drafts and request.sampling_params.repetition_penalty == 1
        )

    def _exchange(self) -> None:
        self._workers.exchange(has_free_requests=bool(self._unhosted))

    def schedule(self, *args: Any, **kwargs: Any) -> SchedulerOutput:
        self._exchange()
        for late in list(self._late.values()):
            self._resume(late)
        if self._runner_verifies_drafts:
            for request in self.running:
                if (
                    isinstance(hosted := _grammar_of(request), HostedAnswer)
                    and not request.is_prefill_chunk
                ):
                    request.spec_token_ids = hosted.draft()
        elif self._recurrent:
            self._recurrent.restart_spoiled()
        output = super().schedule(*args, **kwargs)
        if output.total_num_scheduled_tokens:
            self._moved_at = time.monotonic()
        output.scheduled_new_reqs += self._resubmissions
        self._resubmissions = []
        # This also covers resumed requests on the V2 runner, which vLLM resubmits by itself.
        self._rewritten.difference_update(data.req_id for data in output.scheduled_new_reqs)
        self._rewritten -= output.finished_req_ids
        return output

    def update_draft_token_ids(self, drafts: Any) -> None:
        """vLLM then asks each grammar how much of its draft stands."""
        for name, proposed in zip(drafts.req_ids, drafts.draft_token_ids, strict=True):
            hosted = proposed and name in self.requests and _grammar_of(self.requests[name])
            if hosted and (order := hosted.verify(list(takewhile(_PADDING.__ne__, proposed)))):
                self._workers.send(order)
        self._exchange()
        super().update_draft_token_ids(drafts)

    def _free_request(self, request: Request, *args: Any, **kwargs: Any) -> Any:
        self._workers.close(request.request_id)
        self._unhosted.discard(request.request_id)
        self._late.pop(request.request_id, None)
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
        names, masks, scored = [], [], []
        for name in scheduler_output.num_scheduled_tokens:
            request = self.requests.get(name)
            if request and request.structured_output_request and not request.is_prefill_chunk:
                names.append(name)
                masks.append((hosted := hosted_by(request)).mask)
                if hosted.is_scored:
                    scored.append(name)
        if not names:
            return None
        lengths = [0] * len(names)
        if by_name := scheduler_output.scheduled_spec_decode_tokens:
            drafts = [by_name.get(name, []) for name in names]
            pairs = zip(map(self.requests.get, names), drafts, strict=True)
            masks = [mask for r, draft in pairs for mask in hosted_by(r).masks(len(draft))]
            lengths = [len(draft) - draft.count(_PADDING) for draft in drafts]
        bounds = [lengths] if releases.BOUNDS_DRAFTS else []
        return Masks(names, self._masks.gather(masks), *bounds, scored=frozenset(scored))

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
            client, output = self._late_outputs.pop()
            batches.setdefault(client, EngineCoreOutputs()).outputs.insert(0, output)
        return batches

    def _submit(self, output: Any) -> None:
        """Each sample that vLLM is about to pass to `_update_request_with_output`."""
        seen: UnmaskedChoices | None = getattr(output, ATTRIBUTE, None)
        choices = seen.wanted.tolist() if seen else []
        places, chance = releases.places(output), least_chance(len(self.running))
        for name, sampled in zip(output.req_ids, output.sampled_token_ids or (), strict=False):
            request = self.requests.get(name)
            if not (sampled and request and (constraint := request.structured_output_request)):
                continue
            if request.num_stale_output_tokens and request.drop_stale_output:
                continue
            hosted, row = constraint._grammar, seen.first_rows[places[name]] if seen else 0
            if hosted.runs_on(sampled[0], choices[row] if seen else sampled[0]):
                continue
            top_probs: Sequence[TopProbs] = (
                seen.top_probs(row, len(sampled)) if seen and hosted.is_scored else ()
            )
            if order := hosted.submit(
                sampled, choices[row : row + len(sampled)], top_probs, chance
            ):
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
            gain = hosted.release(new_token_ids, self._least_jump(request))
            if gain != new_token_ids:
                self._depart(request, new_token_ids, gain, is_stale)
        self._note_next_step(request, hosted)
        gain, stopped = super()._update_request_with_output(request, gain, is_stale)
        if gain:  # vLLM sends the stop reason with every output, so our notes travel in it
            gain, request.stop_reason = hosted.report(gain, may_hold=not stopped)
        return gain, stopped

    def _note_next_step(self, request: Request, hosted: HostedAnswer) -> None:
        """Only a scheduler that starts steps ahead has to foresee jumps."""

    def _least_jump(self, request: Request) -> int:
        """Each forced token would take a step of its own, which outweighs a resubmission."""
        return 1

    def _depart(
        self, request: Request, sampled: list[int], gain: list[int], is_stale: bool
    ) -> None:
        is_late = hosted_by(request).is_late
        read_ahead = sampled if request.num_in_flight_tokens else []
        if not is_stale:  # stale: preempted since, and starting over anyway
            # The KV of verified drafts is kept. After a veto, the last position is computed again.
            kept = min(sum(takewhile(bool, map(eq, sampled[:-1], gain))), len(gain) - 1)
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
                self._late_outputs.append((request.client_index, self._output(late, gain)))

    def _output(self, late: _Late, gain: list[int]) -> EngineCoreOutput:
        request, hosted = late.request, hosted_by(late.request)
        if (prefill := request.take_prefill_stats()) is not None:
            prefill.finalize(self.kv_cache_manager.estimate_cached_tokens(request))
        gain, notes = hosted.report(gain, may_hold=False)
        return EngineCoreOutput(
            request.request_id,
            gain,
            new_logprobs=late.logprobs and late.logprobs(len(gain)),
            events=request.take_events(),
            prefill_stats=prefill,
            stop_reason=notes,
        )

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

    def _make_cached_request_data(self, running: list[Request], *rest: Any, **named: Any) -> Any:
        """Sends rewritten requests as new ones."""
        if not self.use_v2_model_runner:  # for V2, vLLM resubmits resumed requests by itself
            rest = self._resubmit_resumed(rest[0]), *rest[1:]
        return super()._make_cached_request_data(self._resubmit_rewritten(running), *rest, **named)

    def _resubmit_resumed(self, resumed: list[Request]) -> list[Request]:
        """Returns those that V1 can resume from its own copy."""
        for request in resumed:
            # A resubmission leaves the runner without the images that it has encoded.
            if request.mm_features and request.use_structured_output and hosted_by(request).jumps:
                self._rewritten.add(request.request_id)
            # V1 must forget where a recurrent state was, and misses a preemption in an empty step.
            self.reset_preempted_req_ids.add(request.request_id)
        return self._resubmit_rewritten(resumed)

    def _resubmit_rewritten(self, requests: list[Request]) -> list[Request]:
        """Returns the others."""
        if not (rewritten := self._rewritten):
            return requests
        self._resubmissions += [self._resubmit(r) for r in requests if r.request_id in rewritten]
        return [request for request in requests if request.request_id not in rewritten]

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


def _mask_by(hosted: Future[HostedAnswer] | Scoring, request: Request) -> None:
    unread = StructuredOutputsParams(json_object=True)
    request.structured_output_request = StructuredOutputRequest(params=unread, _grammar=hosted)


def hosted_by(request: Request) -> HostedAnswer:
    hosted: HostedAnswer = request.structured_output_request._grammar
    return hosted


def _grammar_of(request: Request) -> Any:
    """None for a free request. For one that is being scheduled, it is `hosted_by`."""
    return request.structured_output_request and request.structured_output_request._grammar


def _dispatcher(config: Any, vocabulary: Vocabulary) -> Dispatcher:
    has_drafts = bool(config.speculative_config)
    with suppress(KeyError):
        return Dispatcher(Addresses.inherited(), vocabulary, has_drafts)
    # Ray has started this engine, perhaps on another host.
    options, stack = config.additional_config[KEY], ExitStack()
    atexit.register(stack.close)
    loader, limits = vocabulary_loader(config.model_config), Limits(**options["limits"])
    workers = running_workers(loader, limits, options["constraint_cache_bytes"], usable_cores())
    return Dispatcher(stack.enter_context(workers), vocabulary, has_drafts)
