"""A vLLM worker with no model. A step takes as long as on a GPU, and samples a scripted answer.

The time is a model, not a measurement: 4B parameters in bfloat16 on an H100 read 8 GB of weights in
a step (about 3 ms at 3 TB/s) and do 8 GFLOP for each token (20 µs at 400 TFLOP/s). A step in which
any row has several new tokens cannot replay the CUDA graph for decoding, and takes longer. Left out
are attention over long contexts, copying masks to the device, and the real runner's own Python.
"""

import os
import time
from typing import Any

import numpy as np
from transformers import AutoTokenizer
from vllm.v1.outputs import EMPTY_MODEL_RUNNER_OUTPUT, AsyncModelRunnerOutput, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from loadtests.simulated_gpu import GRAPH_MISS_MS, GRAPH_MISS_VARIABLE
from loadtests.simulated_gpu.model import Model, Sequence
from loadtests.simulated_gpu.releases import attention_layer, step_output
from logitgate.engine.unmasked import RIVALS, UnmaskedChoices
from logitgate.engine.vllm.sampler_hooks import Masks, with_choices

STEP_SECONDS, TOKEN_SECONDS = 4e-3, 20e-6
KV_TOKENS = 400_000


class Pending(AsyncModelRunnerOutput):
    def __init__(self, output: ModelRunnerOutput, ready: float) -> None:
        self.output, self.ready = output, ready

    def get_output(self) -> ModelRunnerOutput:
        if (left := self.ready - time.perf_counter()) > 0:
            time.sleep(left)
        return self.output

    def get_kv_connector_output(self) -> None:
        return None


class SimulatedGpu(WorkerBase):
    def init_device(self) -> None:
        self.model = Model(AutoTokenizer.from_pretrained(self.model_config.tokenizer))
        self.graph_miss_seconds = float(os.getenv(GRAPH_MISS_VARIABLE, GRAPH_MISS_MS)) / 1000
        self.sequences: dict[str, Sequence] = {}
        self.ready, self.due, self.names = 0.0, set(), []

    def execute_model(self, scheduled: Any) -> ModelRunnerOutput | None:
        for name in scheduled.finished_req_ids:
            self.sequences.pop(name, None)
        cached = scheduled.scheduled_cached_reqs
        computed = dict(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
        for new in scheduled.scheduled_new_reqs:
            self._resubmit(new.req_id, new.prefill_token_ids)
            computed[new.req_id] = new.num_computed_tokens
        if not scheduled.total_num_scheduled_tokens:
            return EMPTY_MODEL_RUNNER_OUTPUT
        counts = scheduled.num_scheduled_tokens
        self.names = list(counts)
        self.due = {
            name for name in counts if computed[name] + counts[name] >= self.sequences[name].length
        }
        cost = STEP_SECONDS + TOKEN_SECONDS * scheduled.total_num_scheduled_tokens
        if max(counts.values()) > 1:  # a jump or a prefill, which the whole batch pays for
            cost += self.graph_miss_seconds
        self.ready = max(self.ready, time.perf_counter()) + cost
        return None

    def _resubmit(self, name: str, tokens: list[int]) -> None:
        if name not in self.sequences:
            self.sequences[name] = self.model.begin(tokens)
        self.model.read(self.sequences[name], tokens)

    def sample_tokens(self, grammar: Any) -> Pending:
        names = grammar.structured_output_request_ids if grammar else ()
        masks = dict(zip(names, grammar.grammar_bitmask if grammar else (), strict=True))
        choices = {n: self.model.sample(self.sequences[n], masks.get(n)) for n in self.due}
        output = step_output(
            self.names, [[choices[n][0]] if n in choices else [] for n in self.names]
        )
        if isinstance(grammar, Masks):
            output = with_choices(output, self._choices(choices, grammar.scored))
        return Pending(output, self.ready)

    def _choices(
        self, choices: dict[str, tuple[int, int]], scored: frozenset[str]
    ) -> UnmaskedChoices:
        """What the model wanted, and the usual number of rivals to what it sampled."""
        unread = self.model.eos, self.model.eos
        sampled, wanted = np.array([choices.get(name, unread) for name in self.names]).T
        rows = [row for row, name in enumerate(self.names) if name in scored] if scored else []
        tokens = (sampled[rows, None] + np.arange(RIVALS, -1, -1)) % len(self.model.pieces)
        top_probs = tokens, np.full(tokens.shape, 1 / tokens.shape[1], np.float32)
        places = {row: place for place, row in enumerate(rows)}
        return UnmaskedChoices(range(len(self.names)), wanted, places, *top_probs)

    def get_kv_cache_spec(self) -> dict[str, Any]:
        return {"layer": attention_layer(self.cache_config.block_size)}

    get_kv_cache_layer_configs = get_kv_cache_spec  # its name in later releases

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBNHC"]

    def determine_available_memory(self) -> int:
        return KV_TOKENS * 8

    def compile_or_warm_up_model(self) -> CompilationTimes:
        return CompilationTimes(0.0, 0.0)

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("generate",)

    def _nothing(self, *args: Any, **kwargs: Any) -> None:
        return None

    load_model = initialize_from_config = set_kv_cache_layout = update_max_model_len = _nothing
    reset_encoder_cache = take_draft_token_ids = _nothing
