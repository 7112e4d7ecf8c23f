"""Refuses at start-up what the scheduler would get wrong."""

import inspect
from typing import Any

import vllm
from vllm.platforms import current_platform
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine.core import EngineCoreProc
from vllm.v1.engine.output_processor import OutputProcessor

from logitgate.errors import StartupError

VLLM_VERSION = "0.32.0"

_OVERRIDDEN = {
    (Scheduler, "add_request"): ["request"],
    (Scheduler, "get_grammar_bitmask"): ["scheduler_output"],
    (Scheduler, "has_requests"): [],
    (Scheduler, "make_spec_decoding_stats"): [],
    (Scheduler, "make_stats"): ["spec_decoding_stats"],
    (Scheduler, "update_from_output"): ["scheduler_output", "model_runner_output"],
    (Scheduler, "_free_request"): ["request"],
    (Scheduler, "_make_cached_request_data"): ["running_reqs", "resumed_reqs"],
    (Scheduler, "_update_request_with_output"): ["request", "new_token_ids", "is_stale"],
    (EngineCoreProc, "_process_engine_step"): [],
    (OutputProcessor, "process_outputs"): ["engine_core_outputs"],
}


def check_vllm() -> None:
    if vllm.__version__.partition("+")[0] != VLLM_VERSION:
        raise StartupError(f"logitgate needs vLLM {VLLM_VERSION}, but found {vllm.__version__}")
    for (owner, name), expected in _OVERRIDDEN.items():
        method = getattr(owner, name, None)
        found = list(inspect.signature(method).parameters)[1:] if method else None
        if found is None or found[: len(expected)] != expected:
            raise StartupError(f"this vLLM build has changed {owner.__name__}.{name}")
    if current_platform.is_unspecified():
        raise StartupError(
            "vLLM's CUDA build found no GPU. Check `nvidia-smi`; in Docker, pass `--gpus all`."
        )


def check_config(config: Any) -> None:
    """Takes a VllmConfig."""
    for refusals in (_decoding_refusals, _model_refusals, _parallel_refusals):
        for reason, applies in refusals(config).items():
            if applies:
                raise StartupError(f"logitgate does not support {reason}")


def can_schedule_ahead(config: Any) -> bool:
    return bool(config.use_v2_model_runner and not config.speculative_config)


def _decoding_refusals(config: Any) -> dict[str, object]:
    is_async, speculation = config.scheduler_config.async_scheduling, config.speculative_config
    return {
        "async scheduling on the V1 runner, or with speculative decoding": (
            is_async and not can_schedule_ahead(config)
        ),
        "speculative decoding other than by n-grams, as a jump would leave a draft model behind": (
            speculation and not speculation.use_ngram()
        ),
        "speculative decoding on the V1 runner, which drops logit_bias and min_p for it": (
            speculation and not config.use_v2_model_runner
        ),
        "pipeline parallelism, whose stages keep histories of their own": (
            config.parallel_config.pipeline_parallel_size > 1
        ),
        "KV connectors and offloading, under which jumps and vetoes are untested": (
            config.kv_transfer_config
        ),
    }


def _model_refusals(config: Any) -> dict[str, object]:
    model = config.model_config
    return {
        "Mamba and hybrid models, whose state a veto would corrupt": (
            model.is_hybrid or model.is_attention_free or model.has_inner_state
        ),
        "models other than decoder-only text generators": (
            model.is_encoder_decoder or model.runner_type != "generate"
        ),
        "diffusion models, which do not write one token after another": model.is_diffusion,
        "custom logits processors, which could undo a mask": model.logits_processors,
    }


def _parallel_refusals(config: Any) -> dict[str, object]:
    parallel = config.parallel_config
    executor = parallel.distributed_executor_backend
    ray_starts_engines = parallel.data_parallel_backend == "ray"
    return {
        "Ray on this device, for which vLLM knows no Ray resource": (
            (executor == "ray" or ray_starts_engines) and not current_platform.ray_device_key
        ),
        "engines or workers that are started by hand, which may lack its scheduler; use Ray": (
            executor not in ("uni", "mp", "ray")
            or parallel.nnodes > 1
            or parallel.data_parallel_external_lb
            or parallel.data_parallel_hybrid_lb
            or (
                parallel.data_parallel_size_local < parallel.data_parallel_size
                and not ray_starts_engines
            )
        ),
        "context parallelism, under which jumps and vetoes are untested": (
            parallel.prefill_context_parallel_size > 1 or parallel.decode_context_parallel_size > 1
        ),
        "batch-sharded sampling, under which masks are untested": (
            parallel.enable_batch_sharded_sampling
        ),
    }
