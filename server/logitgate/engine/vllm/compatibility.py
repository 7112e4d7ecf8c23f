"""Refuses at start-up what the scheduler would get wrong."""

import logging
from typing import Any

import torch
import vllm
from packaging.version import Version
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
    if Version(release) > Version(releases.FOR_GPU):
        logger.warning("logitgate has not been tested on vLLM %s; see docs/deployment.md", release)
    elif release not in (releases.FOR_CPU, releases.FOR_GPU):
        raise StartupError(
            f"logitgate needs vLLM {releases.FOR_GPU} or later, or {releases.FOR_CPU} on a CPU, "
            f"but found {release}"
        )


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


def do_without_tricks(config: Any) -> None:
    """Turns off what would be wrong beside this config's drafter, and says so."""
    if not (speculation := config.speculative_config):
        return
    if _is_recurrent(config):
        logger.warning(
            "With a drafter, this model takes no jumps: masks force those tokens instead"
        )
    if speculation.enable_adaptive_verification:
        logger.warning("Adaptive verification is off, since it would hide conflicts and confidence")
        speculation.enable_adaptive_verification = False


def _is_recurrent(config: Any) -> bool:
    return bool(config.model_config.is_hybrid or config.model_config.is_attention_free)


def _decoding_refusals(config: Any) -> dict[str, object]:
    is_async, speculation = config.scheduler_config.async_scheduling, config.speculative_config
    return {
        "async scheduling on the V1 runner": is_async and not releases.has_v2_runner(config),
        "speculative decoding on the V1 runner, which drops logit_bias and min_p for it": (
            speculation and not releases.has_v2_runner(config)
        ),
        "accepting drafts that the model would not write, which changes its answers": (
            speculation and speculation.rejection_sample_method not in ("standard", "block")
        ),
        "async scheduling by more than one step ahead": (
            is_async and releases.steps_ahead(config) > 1
        ),
        "pipeline parallelism, whose stages keep histories of their own": (
            config.parallel_config.pipeline_parallel_size > 1
        ),
        "KV connectors that may save the blocks of a jump before they are computed; "
        "--kv-offloading-size, which saves only prompts, works": (
            config.kv_transfer_config and not _offloads_only_prompts(config.kv_transfer_config)
        ),
    }


def _offloads_only_prompts(transfer: Any) -> bool:
    options = transfer.kv_connector_extra_config
    is_default = options.get("offload_prompt_only", True) and "store_trigger" not in options
    return bool(transfer.kv_connector == "OffloadingConnector" and is_default)


def _recurrent_refusals(config: Any) -> dict[str, object]:
    return {
        "--use-replayssm, whose state lags behind the history that a jump goes on from": (
            _is_recurrent(config) and config.cache_config.use_replayssm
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
