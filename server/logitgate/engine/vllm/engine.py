"""vLLM's AsyncLLM, with our scheduler, behind the `Engine` interface."""

import math
import uuid
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import asdict, fields, replace
from typing import Any

from vllm import AsyncEngineArgs, SamplingParams
from vllm.inputs import tokens_input
from vllm.platforms import current_platform
from vllm.sampling_params import RequestOutputKind
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError

from logitgate.engine.base import Job, ModelInfo, Step, vocabulary_loader
from logitgate.engine.hosting import KEY, dump_spec, load_outcome
from logitgate.engine.vllm import compatibility
from logitgate.engine.vllm.scheduler import AsyncConstrainedScheduler, ConstrainedScheduler
from logitgate.errors import EngineDownError, EngineError, StartupError
from logitgate.generation import Logprob, Sampling
from logitgate.settings import Settings

_CPU_WORKER = "logitgate.engine.vllm.cpu_worker.SafeCpuWorker"


def build_config(settings: Settings, flags: Sequence[str] = ()) -> Any:
    """A VllmConfig. `flags` are vLLM's own, and override the settings' `engine`."""
    compatibility.check_vllm()
    parser = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser(usage="logitgate serve --help"))
    parsed = parser.parse_args([f"--model={settings.model}", *settings.engine_flags, *flags])
    args = AsyncEngineArgs.from_cli_args(parsed)
    if args.scheduler_cls is not None:
        raise StartupError("--scheduler-cls is taken: logitgate's scheduler enforces constraints")
    if current_platform.is_cpu() and args.worker_cls == "auto":
        args.worker_cls = _CPU_WORKER
    config = _create_config(args)
    if config.scheduler_config.async_scheduling and not compatibility.can_schedule_ahead(config):
        args.async_scheduling = bool(args.async_scheduling)  # off, unless it was asked for
        config = _create_config(args)
    compatibility.check_config(config)
    scheduler = (
        AsyncConstrainedScheduler
        if config.scheduler_config.async_scheduling
        else ConstrainedScheduler
    )
    config.scheduler_config.scheduler_cls = f"{scheduler.__module__}.{scheduler.__name__}"
    config.additional_config[KEY] = {
        "constraint_cache_bytes": settings.constraint_cache_mib << 20,
        "drafts": args.worker_cls == _CPU_WORKER and not config.use_v2_model_runner,
    }
    return config


def _create_config(args: Any) -> Any:
    try:
        return args.create_engine_config()
    except (OSError, ValueError) as error:
        raise StartupError(f"vLLM cannot run {args.model} as configured: {error}") from error


class _SamplingParams(SamplingParams):  # type: ignore[misc]
    def _validate_spec_decode(self, speculative_config: Any) -> None:
        """vLLM refuses logit_bias and min_p beside speculation, though V2 applies both."""


class VllmEngine:
    def __init__(self, config: Any) -> None:
        """Blocks until the model is loaded."""
        vocabulary = vocabulary_loader(config.model_config)()
        try:
            self._llm = AsyncLLM.from_vllm_config(config)
        except RuntimeError as error:
            raise StartupError("vLLM failed to start; its log above says why") from error
        # Read only now, since vLLM may have fitted the context to the KV cache.
        context_length = config.model_config.max_model_len
        self.model = ModelInfo(vocabulary, context_length, _recommended(config.model_config))

    @property
    def is_alive(self) -> bool:
        return not self._llm.errored

    def shutdown(self) -> None:
        self._llm.shutdown()

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        prompt = tokens_input(list(job.prompt))
        outputs = self._llm.generate(prompt, self._sampling_params(job), uuid.uuid4().hex)
        seen = 0
        try:
            async with aclosing(outputs):
                async for output in outputs:
                    step = _step(job, output.outputs[0])
                    if job.spec and job.spec.trace:
                        # All so far, since vLLM may merge outputs and keep only the last one's.
                        origins = output.kv_transfer_params[KEY]
                        step, seen = replace(step, origins=tuple(origins[seen:])), len(origins)
                    yield step
        except EngineDeadError as error:
            raise EngineDownError from error

    def _sampling_params(self, job: Job) -> SamplingParams:
        return _SamplingParams(
            **asdict(job.sampling) | {"logit_bias": dict(job.sampling.logit_bias) or None},
            max_tokens=job.max_tokens,
            min_tokens=job.min_tokens,
            # The vocabulary's list of end tokens replaces vLLM's, so that there is only one.
            ignore_eos=True,
            stop_token_ids=[] if job.ignore_eos else list(self.model.vocabulary.eos_tokens),
            detokenize=False,
            output_kind=RequestOutputKind.DELTA,
            stream_interval=None if job.is_watched else job.max_tokens,
            extra_args={KEY: dump_spec(job.spec)} if job.spec else None,
        )


def _recommended(model_config: Any) -> Sampling:
    given = model_config.get_diff_sampling_param()
    return Sampling(**{f.name: given[f.name] for f in fields(Sampling) if f.name in given})


def _step(job: Job, output: Any) -> Step:
    end = output.finish_reason
    constrained_end = end is not None and job.spec is not None
    if end not in (None, "stop", "length") or (constrained_end and not output.stop_reason):
        raise EngineError("The engine failed on this request. The server's log says why.")
    tokens = tuple(output.token_ids[:-1] if end == "stop" else output.token_ids)
    rows = zip(tokens, output.logprobs or (), strict=False)
    logprobs = tuple(_logprob(token, row, job.sampling.logprobs or 0) for token, row in rows)
    return Step(
        tokens, logprobs, end, load_outcome(output.stop_reason) if constrained_end else None
    )


def _logprob(token: int, row: dict[int, Any], count: int) -> Logprob:
    """Masked tokens have a logprob of minus infinity. They are no alternatives, and no JSON."""
    allowed = [(id_, entry.logprob) for id_, entry in row.items() if math.isfinite(entry.logprob)]
    top = sorted(allowed, key=lambda pair: -pair[1])[:count]
    return Logprob(token, row[token].logprob, tuple(top))
