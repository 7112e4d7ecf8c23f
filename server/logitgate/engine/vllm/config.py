"""vLLM's configuration, with our scheduler and workers."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from pydantic import ValidationError
from vllm import AsyncEngineArgs
from vllm.platforms import current_platform
from vllm.transformers_utils.repo_utils import any_pattern_in_repo_files
from vllm.usage.usage_lib import UsageContext
from vllm.utils.argparse_utils import FlexibleArgumentParser

from logitgate.engine.base import KEY
from logitgate.engine.vllm import adapters, compatibility, releases
from logitgate.engine.vllm.async_scheduler import AsyncConstrainedScheduler
from logitgate.engine.vllm.scheduler import ConstrainedScheduler
from logitgate.errors import StartupError
from logitgate.settings import Limits, Settings

_IN_BOTH_WITH_VISION = (
    "consolidated*.safetensors",
    "config.json",
    "model.safetensors.index.json",  # without it, vLLM would load the weights of both
    "*processor_config.json",
)
_FORMATS = ("config_format", "load_format", "tokenizer_mode")
logger = logging.getLogger(__name__)
_CPU_WORKER = "logitgate.engine.vllm.cpu_worker.SafeCpuWorker"
_GPU_WORKER = "logitgate.engine.vllm.gpu_worker.GpuWorker"
_DEFAULTS = {
    "scheduling_policy": "priority",  # among equals, the first to come is served
    "mm_processor_cache_gb": 1,  # each front end has one, and vLLM's 4 would add up
}
_TAKEN = {
    "scheduler_cls": "is taken: logitgate's scheduler enforces constraints",
    "allowed_local_media_path": "is not supported: no request can read a file",
    "allowed_media_domains": "is a setting of logitgate's, so write it outside `engine`",
}


def prefer_transformers_files(args: Any) -> None:
    """For images. vLLM would take Mistral's own format, which needs Mistral's own prompts."""
    has = partial(any_pattern_in_repo_files, args.model, revision=args.revision)
    is_open = all(getattr(args, name) == "auto" for name in _FORMATS)
    if is_open and all(has([file]) for file in _IN_BOTH_WITH_VISION):
        for name in _FORMATS:
            setattr(args, name, "hf")


def build_config(settings: Settings, flags: Sequence[str] = ()) -> Any:
    """A VllmConfig. `flags` are vLLM's own, and override the settings' `engine`."""
    compatibility.check_vllm()
    folders = adapters.find_adapters(settings)
    args = _parse(settings, flags, adapters.engine_defaults(folders))
    if current_platform.is_cpu() and args.worker_cls == "auto":
        args.worker_cls = _CPU_WORKER
    elif current_platform.is_cuda_alike() and args.worker_cls == "auto":
        args.worker_cls = _GPU_WORKER
    else:
        logger.warning("This worker shows no logits, so replies may lack overruled and confidence")
    config = _create_config(args)
    if compatibility.needs_bfloat16(config.model_config):
        logger.warning("Using bfloat16: on a CPU, this model's gated-delta layers take no other")
        args.dtype = "bfloat16"
        config = _create_config(args)
    if config.scheduler_config.async_scheduling and not releases.has_v2_runner(config):
        args.async_scheduling = bool(args.async_scheduling)  # off, unless it was asked for
        config = _create_config(args)
    compatibility.check_config(config)
    compatibility.do_without_tricks(config)
    scheduler = (
        AsyncConstrainedScheduler
        if config.scheduler_config.async_scheduling
        else ConstrainedScheduler
    )
    config.scheduler_config.scheduler_cls = f"{scheduler.__module__}.{scheduler.__name__}"
    has_drafts = _verifies_our_drafts(config) if settings.drafts is None else settings.drafts
    config.additional_config[KEY] = {
        "adapters": folders,
        "constraint_cache_bytes": settings.constraint_cache_mib << 20,
        "limits": settings.model_dump(include=set(Limits.model_fields)),
        "drafts": has_drafts and not config.speculative_config,
    }
    return config


def _verifies_our_drafts(config: Any) -> bool:
    worker = config.parallel_config.worker_cls
    if releases.has_v2_runner(config):
        is_untested = config.lora_config or config.watermark_config
        return worker in (_CPU_WORKER, _GPU_WORKER) and not is_untested
    return bool(worker == _CPU_WORKER)


def _parse(settings: Settings, flags: Sequence[str], defaults: dict[str, Any]) -> Any:
    parser = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser(usage="logitgate serve --help"))
    parser.set_defaults(**_DEFAULTS, **defaults, use_tqdm_on_load=not settings.is_quiet)
    parsed = parser.parse_args([f"--model={settings.model}", *settings.engine_flags, *flags])
    if isinstance(parsed.hf_token, str):  # vLLM gives it to no tokenizer, in any of its processes
        os.environ["HF_TOKEN"] = parsed.hf_token
    with _blaming_configuration(parsed.model):
        args = AsyncEngineArgs.from_cli_args(parsed)
        prefer_transformers_files(args)
    for name, reason in _TAKEN.items():
        if getattr(args, name):
            raise StartupError(f"--{name.replace('_', '-')} {reason}")
    args._api_process_count = settings.api_server_count or 1
    # vLLM would keep memory free for the longest video, which no request can bring.
    media = {"image": settings.max_images, "video": 0, "audio": 0}
    args.limit_mm_per_prompt = media | args.limit_mm_per_prompt
    return args


def _create_config(args: Any) -> Any:
    with _blaming_configuration(args.model):
        # Without the context, an H100 would get an eighth of the sequences of `vllm serve`.
        return args.create_engine_config(UsageContext.OPENAI_API_SERVER)


@contextmanager
def _blaming_configuration(model: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError, ValueError) as error:
        # pydantic would add a dump of every argument.
        cause = error.errors()[0] if isinstance(error, ValidationError) else None
        text = " ".join([*map(str, cause["loc"]), cause["msg"]]) if cause else str(error)
        reason = " ".join(text.removeprefix("Value error, ").split())
        raise StartupError(f"vLLM cannot run {model} as configured: {reason}") from error
