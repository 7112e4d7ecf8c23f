"""Refuses at start-up what the scheduler would get wrong."""

import logging
import os
from typing import Any

import torch
import vllm
from vllm.platforms import current_platform

from logitgate.engine.vllm import releases
from logitgate.engine.vllm.seam import check_seam
from logitgate.errors import StartupError

logger = logging.getLogger(__name__)


def check_vllm() -> None:
    _check_release(vllm.__version__.partition("+")[0])
    check_seam("core")
    if current_platform.is_unspecified():
        raise StartupError(
            "vLLM's CUDA build found no GPU. Check `nvidia-smi`; in Docker, pass `--gpus all`."
        )


def _check_release(release: str) -> None:
    known = releases.DEFAULT, *releases.SIMULATED
    if release not in (*known, os.environ.get("TRY_VLLM")):
        raise StartupError(
            f"logitgate needs vLLM {' or '.join(known)}, but found {release}. "
            "docs/vllm.md says how to try another release."
        )
    if release != releases.DEFAULT:
        logger.warning("No real model has been checked on vLLM %s; see docs/vllm.md", release)


def check_config(config: Any) -> None:
    """Takes a VllmConfig."""
    refusal = (
        _first(_decoding_refusals(config))
        or model_refusal(config.model_config)
        or _first(_recurrent_refusals(config))
        or _first(_parallel_refusals(config))
    )
    if refusal:
        raise StartupError(refusal)


def model_refusal(model: Any) -> str | None:
    """Why the model cannot be served, if so. Takes a ModelConfig, which loads no weights."""
    images = model.multimodal_config
    return _first(
        {
            "models other than decoder-only text generators": (
                model.is_encoder_decoder or model.runner_type != "generate"
            ),
            "diffusion models, which do not write one token after another": model.is_diffusion,
            "custom logits processors, which could undo a mask": model.logits_processors,
            "an image cache in shared memory, whose count of readers a jump would upset": (
                images and images.mm_processor_cache_type == "shm"
            ),
        }
    )


def needs_bfloat16(model: Any) -> bool:
    """Whether it has gated-delta layers and another dtype, for which a CPU has no kernels."""
    is_gated_delta = model.is_hybrid and hasattr(model.hf_text_config, "linear_key_head_dim")
    return bool(is_gated_delta and current_platform.is_cpu() and model.dtype != torch.bfloat16)


def _first(refusals: dict[str, object]) -> str | None:
    return next((f"logitgate does not support {why}" for why, so in refusals.items() if so), None)


def can_schedule_ahead(config: Any) -> bool:
    return releases.has_v2_runner(config) and not config.speculative_config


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
            speculation and not releases.has_v2_runner(config)
        ),
        "speculative decoding on this release of vLLM, which verifies drafts past a jump": (
            speculation and not releases.BOUNDS_DRAFTS
        ),
        "async scheduling by more than one step ahead": (
            is_async and releases.steps_ahead(config) > 1
        ),
        "pipeline parallelism, whose stages keep histories of their own": (
            config.parallel_config.pipeline_parallel_size > 1
        ),
        "KV connectors and offloading, under which jumps and vetoes are untested": (
            config.kv_transfer_config
        ),
    }


def _recurrent_refusals(config: Any) -> dict[str, object]:
    if not (config.model_config.is_hybrid or config.model_config.is_attention_free):
        return {}
    return {
        "speculative decoding for Mamba and hybrid models, such as Qwen 3.5, Nemotron-H and "
        "Granite 4.0 H, where a jump would lose which draft's state was accepted": (
            config.speculative_config
        ),
        "--use-replayssm, whose state lags behind the history that a jump goes on from": (
            config.cache_config.use_replayssm
        ),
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
