"""A vLLM worker with no model. A step takes as long as on a GPU, and samples a scripted answer.

The time is a model, not a measurement: 4B parameters in bfloat16 on an H100 read 8 GB of weights in
a step (about 3 ms at 3 TB/s) and do 8 GFLOP for each token (20 µs at 400 TFLOP/s). A step in which
any row has several new tokens cannot replay the CUDA graph for decoding, and takes longer. With a
speculative config, that graph is for rows with a whole draft, and a drafter adds its time. Left out
are attention over long contexts, copying masks to the device, and the real runner's own Python.
"""

import os
import time
from collections.abc import Collection
from itertools import accumulate, chain, repeat
from typing import Any

import numpy as np
from transformers import AutoTokenizer
from vllm.v1.outputs import (
    EMPTY_MODEL_RUNNER_OUTPUT,
    AsyncModelRunnerOutput,
    DraftTokenIds,
    ModelRunnerOutput,
)
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from loadtests.simulated_gpu import (
    ACCEPTANCE_VARIABLE,
    DRAFT_TOKEN_MS,
    GRAPH_MISS_MS,
    GRAPH_MISS_VARIABLE,
)
from loadtests.simulated_gpu.model import Model, Sequence
from loadtests.simulated_gpu.releases import attention_layer, step_output
from logitgate.engine.scoring import RIVALS, UnmaskedChoices
from logitgate.engine.vllm import releases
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
        self.draft_length = self.vllm_config.num_speculative_tokens
        self.acceptance = float(os.getenv(ACCEPTANCE_VARIABLE, 0))
        self.drafts: dict[str, list[int]] = {}
        """What the drafter last proposed."""
        self.verified: dict[str, list[int]] = {}
        """The drafts that the step at hand has read."""

    def execute_model(self, scheduled: Any) -> ModelRunnerOutput | None:
        for name in scheduled.finished_req_ids:
            self.sequences.pop(name, None)
            self.drafts.pop(name, None)
        cached = scheduled.scheduled_cached_reqs
        computed = dict(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
        for new in scheduled.scheduled_new_reqs:
            self._add(new.req_id, new.prefill_token_ids)
            computed[new.req_id] = new.num_computed_tokens
        if not scheduled.total_num_scheduled_tokens:
            return EMPTY_MODEL_RUNNER_OUTPUT
        counts = scheduled.num_scheduled_tokens
        self.names = list(counts)
        self.due = {
            name for name in counts if computed[name] + counts[name] >= self.sequences[name].length
        }
        self.verified = {
            name: self.drafts.get(name, draft)[: len(draft)]
            for name, draft in scheduled.scheduled_spec_decode_tokens.items()
        }
        self.ready = max(self.ready, time.perf_counter()) + self._seconds(counts.values())
        return None

    def _seconds(self, counts: Collection[int]) -> float:
        seconds = STEP_SECONDS + TOKEN_SECONDS * sum(counts)
        if set(counts) != {1 + self.draft_length}:  # a jump or a prefill: the whole batch pays
            seconds += self.graph_miss_seconds
        return seconds + self.draft_length * DRAFT_TOKEN_MS / 1000

    def _add(self, name: str, tokens: list[int]) -> None:
        if name not in self.sequences:
            self.sequences[name] = self.model.begin(tokens)
        self.model.read(self.sequences[name], tokens)
        self.drafts.pop(name, None)

    def sample_tokens(self, grammar: Any) -> Pending:
        masks = self._masks(grammar) if grammar else {}
        choices = {name: self._sample(name, masks.get(name)) for name in self.due}
        for name in self.due if self.draft_length else ():
            draft = self.model.draft(self.sequences[name], self.draft_length, self.acceptance)
            if sequels := getattr(grammar, "sequels", {}).get(name):
                forced = sequels[len(choices[name]) - 1][: self.draft_length]
                draft[: len(forced)] = forced
            self.drafts[name] = draft
        sampled = [[token for token, _ in choices.get(name, ())] for name in self.names]
        output = step_output(self.names, sampled)
        if isinstance(grammar, Masks):
            output = with_choices(output, self._choices(choices, grammar.scored))
        return Pending(output, self.ready)

    def _masks(self, grammar: Any) -> dict[str, Any]:
        """Each request's rows, as far as it may take tokens under them."""
        names, limits = grammar.structured_output_request_ids, getattr(grammar, "limits", {})
        widths = [1 + len(self.verified.get(name, ())) for name in names]
        usable = [1 + count for count in getattr(grammar, "num_acceptable_drafts", None) or ()]
        if releases.HAS_FIXED_MASK_ROWS:
            widths = [len(grammar.grammar_bitmask) // len(names)] * len(names)
        starts = accumulate(widths, initial=0)
        return {
            name: grammar.grammar_bitmask[start : start + limits.get(name, count)]
            for name, start, count in zip(names, starts, usable or widths, strict=False)
        }

    def _sample(self, name: str, masks: Any) -> list[tuple[int, int]]:
        """Each token with the first choice before its mask, for as long as the draft is right."""
        sequence, choices = self.sequences[name], []
        drafted = [*self.verified.get(name, ()), None]
        for mask, token in zip(repeat(None) if masks is None else masks, drafted, strict=False):
            choices.append(self.model.sample(sequence, mask))
            if choices[-1][0] != token:
                break
        return choices

    def take_draft_token_ids(self) -> DraftTokenIds:
        names = [name for name in self.names if name in self.drafts]
        return DraftTokenIds(names, [self.drafts[name].copy() for name in names])

    def _choices(
        self, choices: dict[str, list[tuple[int, int]]], scored: frozenset[str]
    ) -> UnmaskedChoices:
        """What the model wanted, and the usual number of rivals to what it sampled."""
        unread = [(self.model.eos, self.model.eos)]
        by_request = [choices.get(name, unread) for name in self.names]
        bounds = list(accumulate(map(len, by_request), initial=0))
        sampled, wanted = np.array(list(chain(*by_request))).T
        places = [at for at, name in enumerate(self.names) if name in scored] if scored else []
        rows = [row for place in places for row in range(*bounds[place : place + 2])]
        tokens = (sampled[rows, None] + np.arange(RIVALS, -1, -1)) % len(self.model.pieces)
        top_probs = tokens, np.full(tokens.shape, 1 / tokens.shape[1], np.float32)
        return UnmaskedChoices(bounds, wanted, {row: at for at, row in enumerate(rows)}, *top_probs)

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
    reset_encoder_cache = _nothing
