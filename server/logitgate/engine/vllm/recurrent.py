"""Mamba and gated-delta layers keep one state for a whole history, which cannot be rewound.

A jump only appends, so it costs them nothing more. A request whose state has read a token that its
history lacks, or whose last position is to be sampled again, starts over as after a preemption.
Beside a drafter, any departure does: the state lies at the last draft token that was accepted, and
the runner forgets which that was when a request is resubmitted.
"""

import time
from typing import Any

from vllm.v1.request import Request, RequestStatus

from logitgate.engine.vllm import releases


def has_recurrent_states(scheduler: Any) -> bool:
    """A ring of the last few keys, as in DeepSeek V4.1, cannot be rewound either."""
    managers = scheduler.kv_cache_manager.coordinator.single_type_managers
    kinds = {kind.__name__ for manager in managers for kind in type(manager).__mro__}
    return bool(scheduler.has_mamba_layers or "CircularBufferManager" in kinds)


class RecurrentStates:
    """Those of one scheduler's requests."""

    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._spoiled: list[Request] = []

    def keep(self, request: Request, read_ahead: list[int], gain: list[int]) -> int:
        """How many tokens of `gain` count as computed. Notes a restart if the state is of no use.

        The state has read all of the history so far and then `read_ahead`, in a step in flight.
        The next sample needs one more token to be read.
        """
        goes_on = len(gain) > len(read_ahead) and gain[: len(read_ahead)] == read_ahead
        if goes_on and not self._scheduler.num_spec_tokens:
            return len(read_ahead)
        self._spoiled.append(request)
        return 0

    def restart_spoiled(self) -> None:
        """Just before scheduling, so that they resume in that step, from the prefix cache."""
        while self._spoiled:
            request = self._spoiled.pop()
            if request.status == RequestStatus.RUNNING:
                self._scheduler.running.remove(request)
                self._scheduler._preempt_request(request, time.monotonic())
                # The count of preemptions tells an operator that the KV cache is too small.
                releases.uncount_preemption(self._scheduler, request)
