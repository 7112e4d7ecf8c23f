"""The scheduler for a GPU, where a step is started before the last one's samples are read.

That hides the host's work behind the forward pass, but a jump wastes the step that was started
ahead. So each step is a choice, made from the times that the last ones took.
"""

import math
from collections.abc import Callable
from time import perf_counter
from typing import Any

from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.output import GrammarOutput, SchedulerOutput
from vllm.v1.engine.core import EngineCoreProc
from vllm.v1.request import Request

from logitgate.engine.sequences import EngineSequence
from logitgate.engine.vllm import releases
from logitgate.engine.vllm.scheduler import ConstrainedScheduler, hosted_by
from logitgate.workers.messages import DraftCost

_SURE_JUMP = 0.7
"""A request that is so likely to jump is always left out of a step that is started ahead."""
_RARE_JUMP = 0.03
_RESUBMISSION_SECONDS = 5e-5
_SECONDS_PER_KEPT_TOKEN, _SECONDS_PER_SENT_TOKEN = 1e-8, 1.4e-7
"""A resubmission lists a history's KV blocks. Some workers are also sent all of its tokens."""
_MEMORY, _DRIFT = 0.9, 1.0005
_LONGEST_STEP, _MOST_TELLING_STEPS = 1.0, 5


class AsyncConstrainedScheduler(ConstrainedScheduler, AsyncScheduler):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        EngineCoreProc._process_engine_step = _engine_step
        self.is_waiting = False
        self._jumpy: dict[str, Request] = {}
        """The requests that are worth a look at each step. Most of a long string is not."""
        self._slow: dict[str, Request] = {}
        """Those that sit out a step that is started ahead: after a late reply, or our own draft."""
        self._may_admit = False
        """Whether the queued requests are worth a step, or have been found to be stuck."""
        is_local = self.parallel_config.distributed_executor_backend == "uni"
        self._token_seconds = _SECONDS_PER_KEPT_TOKEN if is_local else _SECONDS_PER_SENT_TOKEN
        if self.model_uses_mrope:  # the runner writes all three rows of its positions again
            self._token_seconds += 3 * _SECONDS_PER_SENT_TOKEN
        self._step_seconds = 0.005
        self._least_step_seconds = self._step_seconds
        """About what it takes to read the weights, however few tokens a step has."""
        self._host_seconds = 0.0
        """Of the scheduler's own work in a step, which a wait leaves the GPU idle for."""
        self._launch_seconds = math.inf
        """The same for the model runner's."""
        self._worked = self._scheduled_at = self._updated_at = self._busy_since = 0.0
        self._jump_seconds = self._step_seconds
        self._seconds_by_kind: dict[tuple[int, bool], float] = {}
        """Of a step, by its size in powers of two, and by whether it had a jump or a prefill."""
        self._jumps, self._jumps_per_step = 0, 1.0
        """Those that were on offer, whether or not they were taken."""
        self._jump_worth = 0.0 if self.num_spec_tokens else 1.0
        """The share of a step that it saves to foresee a jump. Drafts take short ones as well."""
        if not self.num_spec_tokens:
            # vLLM looks for a newly full block after each token, and again when it is scheduled.
            cache, size = self.kv_cache_manager.cache_blocks, self.block_size
            self.kv_cache_manager.cache_blocks = lambda request, n: n % size or cache(request, n)

    def has_requests(self) -> bool:
        return not self.is_waiting and super().has_requests()

    def should_wait(self) -> bool:
        """Whether to read the step in flight before the next is started.

        Each jump then saves its request the fixed cost of a step, and every request loses the time
        that the host needs.
        """
        flying = [r for r in self._jumpy.values() if r.num_output_placeholders]
        chances = [self._jump_worth * hosted_by(request).jump_chance() for request in flying]
        if sum(chances) * self._least_step_seconds > len(self.running) * self._idle_seconds():
            return True
        # Sitting a step out costs a request its share of reading the weights. A jump after a step
        # that it did take wastes the rest.
        enough = min(self._least_step_seconds / self._step_seconds, _SURE_JUMP)
        sure = [r for r, chance in zip(flying, chances, strict=True) if chance > enough]
        has_newcomers = self.waiting and self._may_admit
        if len(sure) + len(self._late) >= len(self.running) and not has_newcomers:
            return bool(sure or self._late)  # the step would be empty
        for request in sure:
            request.next_decode_eligible_step = self.current_step + 2
        return False

    def _idle_seconds(self) -> float:
        return self._host_seconds + min(self._launch_seconds, self._step_seconds)

    def _draft_cost(self) -> DraftCost | None:
        """A draft of ours also costs a wait, and the batch's full graph."""
        if cost := super()._draft_cost():
            share = (self._idle_seconds() + self._graph_seconds()) / self._step_seconds
            return cost._replace(fixed=min(share, 1))
        return None

    def schedule(self, *args: Any, **kwargs: Any) -> SchedulerOutput:
        started = perf_counter()
        for request in self._slow.values():
            if request.num_output_placeholders:
                request.next_decode_eligible_step = self.current_step + 2
        output = super().schedule(*args, **kwargs)
        if self._has_own_drafts:  # with no drafter, the runner counts on the host's lengths
            self._slow |= {n: self.requests[n] for n in output.scheduled_spec_decode_tokens}
        self._may_admit &= output.total_num_scheduled_tokens > 0
        self._scheduled_at = perf_counter()
        self._worked += self._scheduled_at - started
        return output

    def get_grammar_bitmask(self, scheduler_output: SchedulerOutput) -> GrammarOutput | None:
        if self._scheduled_at > self._updated_at:  # so nothing but the launch came between
            # A prompt's takes far longer than a decode step's, which is the one that counts.
            took = perf_counter() - self._scheduled_at
            self._launch_seconds = min(took, self._launch_seconds / _MEMORY)
        return super().get_grammar_bitmask(scheduler_output)

    def update_from_output(self, scheduler_output: SchedulerOutput, sampled: Any) -> Any:
        started, was_running = perf_counter(), bool(self.running)
        self._jump_seconds = self._step_seconds / max(len(self.running), 1)
        batches = super().update_from_output(scheduler_output, sampled)
        now = perf_counter()
        if scheduler_output.total_num_scheduled_tokens and was_running:
            step = min(now - max(self._updated_at, self._busy_since), _LONGEST_STEP)
            self._step_seconds = _average(self._step_seconds, step)
            self._least_step_seconds = min(self._least_step_seconds * _DRIFT, self._step_seconds)
            self._host_seconds = _average(self._host_seconds, self._worked + now - started)
            self._note_step(scheduler_output, step)
            self._jumps, self._jumps_per_step = 0, _average(self._jumps_per_step, self._jumps)
        self._worked, self._updated_at = 0, now
        return batches

    def _note_step(self, scheduled: SchedulerOutput, seconds: float) -> None:
        tokens, width = scheduled.total_num_scheduled_tokens, 1 + self.num_spec_tokens
        kind = (tokens // width).bit_length(), tokens != width * len(scheduled.num_scheduled_tokens)
        # A long prefill, or a step that compiles kernels, says nothing of what a jump costs.
        seconds = min(seconds, _MOST_TELLING_STEPS * self._least_step_seconds)
        self._seconds_by_kind[kind] = _average(self._seconds_by_kind.get(kind, seconds), seconds)

    def add_request(self, request: Request) -> None:
        if not self.requests:
            self._busy_since = perf_counter()
        self._may_admit = len(self.running) < self.max_num_running_reqs
        super().add_request(request)
        if request.structured_output_request:
            self._jumpy[request.request_id] = request

    def _free_request(self, request: Request, *args: Any, **kwargs: Any) -> Any:
        self._jumpy.pop(request.request_id, None)
        self._slow.pop(request.request_id, None)
        return super()._free_request(request, *args, **kwargs)

    def _note_next_step(self, request: Request, hosted: EngineSequence) -> None:
        if hosted.was_late:
            self._slow[request.request_id] = request
        elif self._slow:
            self._slow.pop(request.request_id, None)
        if hosted.jump_chance() > _RARE_JUMP:
            self._jumpy[request.request_id] = request
        else:
            self._jumpy.pop(request.request_id, None)

    def _least_jump(self, request: Request) -> int:
        """The steps that a jump saves must outweigh its resubmission, and a step that it drops."""
        self._jumps, width = self._jumps + 1, 1 + self.num_spec_tokens
        if self.num_spec_tokens:
            saved = min(max(hosted_by(request).owed / width - 1, 0), 1)
            self._jump_worth = _average(self._jump_worth, saved)
        cost = _RESUBMISSION_SECONDS + self._token_seconds * request.num_computed_tokens
        cost += self._graph_seconds() / max(self._jumps_per_step, 1)
        steps = cost / self._jump_seconds + (2 if request.num_in_flight_tokens else 1)
        return int(steps * width)

    def _graph_seconds(self) -> float:
        """What one row with several new tokens costs a batch, which loses its full CUDA graph."""
        size, seconds = len(self.running).bit_length(), self._seconds_by_kind
        return max(seconds.get((size, True), 0) - seconds.get((size, False), math.inf), 0)

    def _rewind(self, request: Request, computed: int, gained: int) -> None:
        """Also disowns the step in flight, which goes on from the wrong history."""
        super()._rewind(request, computed, gained)
        releases.expect_only(request, gained)  # vLLM counts them down to none
        request.num_stale_output_tokens = request.num_in_flight_tokens
        request.drop_stale_output = True


def _average(old: float, new: float) -> float:
    return _MEMORY * old + (1 - _MEMORY) * new


_take_step: Callable[[Any], bool] = EngineCoreProc._process_engine_step


def _engine_step(engine: Any) -> bool:
    """vLLM's own way to wait is an empty step, after which it sleeps for a millisecond.

    Each call still starts one step, on which data-parallel engines count to stay together.
    """
    scheduler = engine.scheduler
    if engine.batch_queue and scheduler.should_wait():
        scheduler.is_waiting = True
        try:
            _take_step(engine)
        finally:
            scheduler.is_waiting = False
        releases.take_inputs(engine)
    releases.take_drafts(engine)
    return _take_step(engine)
