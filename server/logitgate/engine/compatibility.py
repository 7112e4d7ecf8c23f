"""Refuses at start-up what the scheduler would get wrong."""

import inspect
from typing import Any

import vllm
from vllm.v1.core.sched.scheduler import Scheduler

from logitgate.errors import StartupError

VLLM_VERSION = "0.32.0"

_OVERRIDDEN = {
    "add_request": ["request"],
    "get_grammar_bitmask": ["scheduler_output"],
    "_make_cached_request_data": ["running_reqs", "resumed_reqs"],
    "_update_request_with_output": ["request", "new_token_ids", "is_stale"],
}


def check_vllm() -> None:
    if vllm.__version__.partition("+")[0] != VLLM_VERSION:
        raise StartupError(f"logitgate needs vLLM {VLLM_VERSION}, but found {vllm.__version__}")
    for name, expected in _OVERRIDDEN.items():
        method = getattr(Scheduler, name, None)
        found = list(inspect.signature(method).parameters)[1:] if method else []
        if found[: len(expected)] != expected:
            raise StartupError(f"this vLLM build has changed Scheduler.{name}")


def check_config(config: Any) -> None:
    """Takes a VllmConfig."""
    model = config.model_config
    refusals = {
        "async scheduling, which asserts on a jump": config.scheduler_config.async_scheduling,
        "speculative decoding, whose drafts would go unmasked": config.speculative_config,
        "pipeline parallelism, whose stages keep histories of their own": (
            config.parallel_config.pipeline_parallel_size > 1
        ),
        "Mamba and hybrid models, whose state a veto would corrupt": (
            model.is_hybrid or model.is_attention_free or model.has_inner_state
        ),
        "models other than decoder-only text generators": (
            model.is_encoder_decoder or model.runner_type != "generate"
        ),
    }
    for reason, applies in refusals.items():
        if applies:
            raise StartupError(f"logitgate does not support {reason}")
