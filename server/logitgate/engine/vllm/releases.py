"""All that differs between the vLLM releases that logitgate runs on. See `docs/deployment.md`.

Each difference is told by what vLLM has, and not by its version, so a new release may just work.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from vllm.config import VllmConfig
from vllm.v1.core.sched.output import GrammarOutput
from vllm.v1.engine import EngineCoreOutputs
from vllm.v1.outputs import LogprobsLists, ModelRunnerOutput

FOR_CPU, FOR_GPU = "0.32.0", "0.36.0"

HAS_V1_RUNNER = hasattr(VllmConfig, "use_v2_model_runner")
HAS_FIXED_MASK_ROWS = not hasattr(GrammarOutput, "num_acceptable_drafts")
"""Whether each request has as many as the longest draft would need."""
PACKS_LOGPROBS = "packed_logprobs" in EngineCoreOutputs.__struct_fields__

_OUTPUT_FIELDS = [field.name for field in fields(ModelRunnerOutput)]
_OUTPUT_HAS_SLOTS = hasattr(ModelRunnerOutput, "__slots__")
OUTPUT_HAS_PLACES = "req_id_to_index" in _OUTPUT_FIELDS


@dataclass
class _RoomyOutput(ModelRunnerOutput):  # type: ignore[misc]
    """It has no slots, so it takes an attribute of ours."""


def has_v2_runner(config: Any) -> bool:
    return not HAS_V1_RUNNER or bool(config.use_v2_model_runner)


def steps_ahead(config: Any) -> int:
    """How many steps async scheduling may start before the last one is read."""
    return int(getattr(config.scheduler_config, "async_scheduling_depth", 2)) - 1


def roomy(output: Any) -> Any:
    """A model runner's output, or a copy of it, on which any attribute can be set."""
    if not _OUTPUT_HAS_SLOTS:
        return output
    return _RoomyOutput(**{name: getattr(output, name) for name in _OUTPUT_FIELDS})


def places(output: Any) -> Mapping[str, int]:
    """Where each request is in a model runner's output."""
    if OUTPUT_HAS_PLACES:
        return output.req_id_to_index  # type: ignore[no-any-return]
    return {name: place for place, name in enumerate(output.req_ids)}


def draft_bounds(lengths: list[int]) -> list[list[int]]:
    """The rest of a `GrammarOutput`'s arguments. Without them, no draft would be accepted."""
    return [] if HAS_FIXED_MASK_ROWS else [lengths]


def make_room(masker: Any, more_rows: int) -> None:
    """In the buffers of V2's `StructuredOutputsWorker`, unless they grow by themselves."""
    if not HAS_FIXED_MASK_ROWS:
        for buffer in (masker.logits_indices, masker.grammar_bitmask):
            buffer.resize_(len(buffer) + more_rows, *buffer.shape[1:])


def prepend(batch: Any, output: Any, logprobs: Any) -> None:
    """Puts an output first in `EngineCoreOutputs`, with its `LogprobsLists` if it has any."""
    if not PACKS_LOGPROBS:
        output.new_logprobs = logprobs
    elif parts := [part for part in (logprobs, batch.packed_logprobs) if part]:
        width = max(part.logprobs.shape[1] for part in parts)
        tokens, values, ranks, starts = zip(*parts, strict=True)
        tables = (
            np.concatenate([np.pad(t, ((0, 0), (0, width - t.shape[1])), "edge") for t in column])
            for column in (tokens, values)
        )
        added = len(logprobs.logprobs) if logprobs else 0
        moved = [0, *(added + start for start in starts[-1] or [0] * len(batch.outputs))]
        batch.packed_logprobs = LogprobsLists(*tables, np.concatenate(ranks), moved)
    batch.outputs.insert(0, output)


def expect_only(request: Any, tokens: int) -> None:
    """Has the async scheduler await no more than the tokens that it is about to be given."""
    request.num_output_placeholders = tokens
    request.num_output_placeholder_steps = 0


def uncount_preemption(scheduler: Any, request: Any) -> None:
    """Takes the one that has just happened out of the metrics."""
    del request.events[-1:]
    if getattr(scheduler, "_num_preempted_reqs", 0):
        scheduler._num_preempted_reqs -= 1


def take_inputs(engine: Any) -> None:
    """Handles what the front ends have sent, in order."""
    while getattr(engine, "_deferred_inputs", None):
        engine._handle_client_request(*engine._deferred_inputs.popleft())
    while not engine.input_queue.empty():
        engine._handle_client_request(*engine.input_queue.get_nowait())


def take_drafts(engine: Any) -> None:
    """0.32 asks the runner for them only if a step is started ahead of the one that made them."""
    if HAS_V1_RUNNER and engine.scheduler.num_spec_tokens:
        engine.scheduler.update_draft_token_ids(engine.model_executor.take_draft_token_ids())
