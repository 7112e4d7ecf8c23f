"""vLLM's AsyncLLM, with our scheduler, behind the `Engine` interface."""

import itertools
import math
import pickle
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import fields
from threading import Thread
from typing import Any

import msgspec
from vllm import SamplingParams, __version__
from vllm.sampling_params import RequestOutputKind
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError
from vllm.v1.engine.utils import bind_engine_zmq_listeners, launch_core_engines
from vllm.v1.executor import Executor

from logitgate.core.generation import Logprob, Sampling
from logitgate.core.traces import SequenceTrace
from logitgate.engine.base import FORCED, KEY, Job, ModelInfo, Step, vocabulary_loader
from logitgate.engine.vllm.adapters import lora_requests
from logitgate.engine.vllm.vision import VllmVision, engine_input
from logitgate.errors import EngineDownError, EngineError, StartupError
from logitgate.workers.channel import Addresses
from logitgate.workers.compiler import Compiler
from logitgate.workers.messages import CompileRequest, Notes, Summary

Connection = dict[str, Any]
"""What one front end needs to reach the engines. It can be passed to a spawned process."""
_read_notes = msgspec.json.Decoder(list[Notes]).decode


@contextmanager
def shared_engines(
    config: Any, front_ends: int, on_death: Callable[[], object]
) -> Iterator[list[Connection]]:
    """Blocks until the model is loaded. `on_death` is called from another thread."""
    listeners = bind_engine_zmq_listeners(config, front_ends)
    launching = launch_core_engines(config, Executor.get_class(config), True, listeners.addresses)
    try:
        with launching as launch:
            pass
    except RuntimeError as error:
        raise StartupError("vLLM failed to start; its log above says why") from error
    shared = {"tensor_queue": launch.tensor_queue} if launch.tensor_queue else {}
    if launch.coordinator:
        shared["stats_update_address"] = launch.coordinator.get_stats_publish_address()

    def watch() -> None:
        launch.engine_manager.monitor_engine_liveness()
        on_death()

    Thread(target=watch, name="engine-watch", daemon=True).start()
    try:
        pairs = zip(listeners.inputs, listeners.outputs, strict=True)
        yield [_connection(*pair) | shared for pair in pairs]
    finally:
        for manager in filter(None, [launch.engine_manager, launch.coordinator]):
            manager.shutdown()


def _connection(inputs: Any, outputs: Any) -> Connection:
    return {
        "input_address": inputs.address,
        "output_address": outputs.address,
        "input_listener": inputs.socket,
        "output_listener": outputs.socket,
    }


class _SamplingParams(SamplingParams):  # type: ignore[misc]
    def _validate_spec_decode(self, speculative_config: Any) -> None:
        """vLLM refuses logit_bias and min_p beside speculation, though V2 applies both."""


class VllmEngine:
    def __init__(
        self, config: Any, workers: Addresses, connection: Connection | None = None, rank: int = 0
    ) -> None:
        """Starts an engine of its own, unless it is one of several front ends. Blocks."""
        config.parallel_config._api_process_rank = rank
        count = config.parallel_config._api_process_count
        vocabulary = vocabulary_loader(config.model_config)()
        try:
            self._llm = AsyncLLM.from_vllm_config(
                config, client_addresses=connection, client_count=count, client_index=rank
            )
        except RuntimeError as error:
            raise StartupError("vLLM failed to start; its log above says why") from error
        # Read only now, since vLLM may have fitted the context to the KV cache.
        context_length = config.model_config.max_model_len
        sampling, policy = _recommended(config.model_config), config.scheduler_config.policy
        vision = VllmVision.of(self._llm)
        self.model = ModelInfo(
            vocabulary,
            context_length,
            sampling,
            policy == "priority",
            __version__,
            vision,
            _parameters(config.model_config),
        )
        self._adapters = lora_requests(config.additional_config[KEY]["adapters"])
        self._compiler = Compiler(workers)
        self._notes: dict[str, list[Notes]] = {}
        self._names = itertools.count(rank, count)
        self._collect_notes()

    @property
    def is_alive(self) -> bool:
        return not self._llm.errored

    async def prepare(self) -> None:
        for name, adapter in self._adapters.items():
            try:
                await self._llm.add_lora(adapter)
            except Exception as error:  # vLLM passes on only the text of a worker's error
                raise StartupError(f"cannot load the adapter {name}: {error}") from error

    async def compile(self, trial: CompileRequest, is_costly: bool = False) -> Summary:
        return await self._compiler.compile(trial, is_costly)

    async def stuck_seconds(self) -> float:
        try:
            return float(max(await self._llm.engine_core.call_utility_all_async("stuck_seconds")))
        except EngineDeadError as error:
            raise EngineDownError from error

    def shutdown(self) -> None:
        self._llm.shutdown()

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        name = str(next(self._names))
        prompt = engine_input(job)
        params, priority = self._sampling_params(job), job.scheduling.priority
        adapter = self._adapters[job.scheduling.adapter] if job.scheduling.adapter else None
        traced = SequenceTrace()
        outputs = self._llm.generate(
            prompt,
            params,
            name,
            priority=priority,
            lora_request=adapter,
            trace_headers=traced.headers or None,
        )
        notes = self._notes[name] = []
        try:
            async with aclosing(outputs):
                async for output in outputs:
                    stats = output.metrics
                    traced.see_output(stats.first_token_ts - stats.scheduled_ts if stats else 0)
                    step = _step(job, output, Notes.joined(notes))
                    notes.clear()
                    yield step
        except EngineDeadError as error:
            raise EngineDownError from error
        finally:
            del self._notes[name]
            traced.end()

    def _collect_notes(self) -> None:
        """vLLM may merge a request's outputs, and would keep only the last one's notes."""
        processor = self._llm.output_processor
        process = processor.process_outputs

        def process_outputs(outputs: list[Any], now: float, *args: Any, **kwargs: Any) -> Any:
            for output in [each for each in outputs if isinstance(each.stop_reason, str)]:
                if state := processor.request_states.get(output.request_id):
                    notes = _read_notes(output.stop_reason)
                    self._notes.get(state.external_req_id, []).extend(notes)
                    if stats := state.stats:  # so that the time between tokens stays a step's
                        steps = notes[-1].steps or 1
                        stats.last_token_ts = now - (now - stats.last_token_ts) / steps
            return process(outputs, now, *args, **kwargs)

        processor.process_outputs = process_outputs

    def _sampling_params(self, job: Job) -> SamplingParams:
        end_tokens = () if job.ignore_eos else self.model.vocabulary.eos_tokens
        return _SamplingParams(
            **vars(job.sampling) | {"logit_bias": dict(job.sampling.logit_bias) or None},
            max_tokens=job.max_tokens + job.spare_tokens,
            min_tokens=job.min_tokens,
            # The vocabulary's list of end tokens replaces vLLM's, so that there is only one.
            ignore_eos=True,
            stop_token_ids=[*end_tokens, *job.stop_tokens],
            prompt_logprobs=job.prompt_logprobs,
            detokenize=False,
            output_kind=RequestOutputKind.DELTA,
            stream_interval=None if job.is_watched else job.max_tokens,
            extra_args=_extra_args(job),
        )


def _extra_args(job: Job) -> dict[str, Any] | None:
    if job.spec:
        return {KEY: pickle.dumps(job.spec)}
    return {FORCED: list(job.forced)} if job.forced else None


def _parameters(model_config: Any) -> int | None:
    width, depth = model_config.get_hidden_size(), model_config.get_total_num_hidden_layers()
    return None if model_config.is_moe else 12 * depth * width**2 or None


def _recommended(model_config: Any) -> Sampling:
    given = model_config.get_diff_sampling_param()
    return Sampling(**{f.name: given[f.name] for f in fields(Sampling) if f.name in given})


def _step(job: Job, whole: Any, notes: Notes) -> Step:
    output = whole.outputs[0]
    end = output.finish_reason
    constrained_end = end is not None and job.spec is not None
    if end not in (None, "stop", "length") or (constrained_end and not notes.outcome):
        raise EngineError("The engine failed on this request. The server's log says why.")
    tokens = tuple(output.token_ids[:-1] if end == "stop" else output.token_ids)
    logprobs = _logprobs(output.token_ids, output.logprobs, job.sampling.logprobs)
    rows = whole.prompt_logprobs
    return Step(
        tokens=tokens,
        logprobs=logprobs[: len(tokens)],
        end=end,
        outcome=notes.outcome,
        notes=notes,
        end_logprobs=logprobs[len(tokens) :],
        prompt_logprobs=_logprobs(job.prompt[1:], rows[1:], job.prompt_logprobs) if rows else (),
        cached_tokens=whole.num_cached_tokens or 0,
    )


def _logprobs(tokens: Sequence[int], rows: Any, count: int | None) -> tuple[Logprob, ...]:
    return tuple(map(_logprob, tokens, rows, itertools.repeat(count or 0))) if rows else ()


def _logprob(token: int, row: dict[int, Any], count: int) -> Logprob:
    """Masked tokens have a logprob of minus infinity. They are no alternatives, and no JSON."""
    allowed = [(id_, entry.logprob) for id_, entry in row.items() if math.isfinite(entry.logprob)]
    top = sorted(allowed, key=lambda pair: -pair[1])[:count]
    return Logprob(token, row[token].logprob, tuple(top))
