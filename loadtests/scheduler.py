"""Times the scheduler with no model, as it would run beside a GPU: our share of a step.

Under async scheduling, all of it runs beside the forward pass.
"""

import argparse
import json
import pickle
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from vllm import SamplingParams
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request, RequestStatus
from vllm.v1.structured_output import StructuredOutputManager

from loadtests.simulated_gpu.releases import attention_layer, cache_config, group_of, step_output
from loadtests.workloads import SPEED, ticket
from logitgate.engine.base import KEY
from logitgate.engine.vllm.config import build_config
from logitgate.engine.vllm.scheduler import ConstrainedScheduler
from logitgate.settings import load_settings
from logitgate.workers.messages import ProcessorSpec
from logitgate_grammar import JsonSchema, Vocabulary, compile_constraint
from logitgate_grammar.decoding.interface import Options
from logitgate_grammar.sources import dump_source

BLOCK = 32
PHASES = ("schedule", "masks", "advance")


def new_scheduler(
    config: Any,
    blocks: int,
    kind: type[ConstrainedScheduler] = ConstrainedScheduler,
    layers: Sequence[Any] = (),
) -> Any:
    """Each of `layers` is a group of the KV cache. By default there is one, of attention."""
    layers = layers or [attention_layer(BLOCK)]
    groups = [group_of(str(number), layer) for number, layer in enumerate(layers)]
    sizes = [getattr(layer, "spec", layer).block_size for layer in layers]
    cache = config.cache_config
    cache.num_gpu_blocks, cache.block_size = blocks, min(sizes)
    cache.mamba_cache_mode = "align" if cache.enable_prefix_caching else "none"
    return kind(
        vllm_config=config,
        kv_cache_config=cache_config(blocks, groups),
        structured_output_manager=StructuredOutputManager(config),
        block_size=max(sizes),
        hash_block_size=min(sizes),
    )


def runner_output(sampled: Mapping[str, list[int]]) -> ModelRunnerOutput:
    return step_output(list(sampled), list(sampled.values()))


def answer_for(workload: str, number: int) -> str:
    rng = random.Random(number)
    words = " ".join(ticket(rng.randrange(99)) for _ in range(9))
    if workload == "prose":
        return json.dumps({"reply": words[: rng.randint(300, 390)].strip()})
    action = {"action_type": rng.choice(["refund", "replace"]), "owner_team": "customer care"}
    facts = [
        4100 + number,
        words[15:40].strip(),
        words[: rng.randint(20, 70)].strip(),
        True,
        [action],
    ]
    return json.dumps(dict(zip(SPEED[workload][1]["properties"], facts, strict=True)))


class Traffic:
    """Keeps a batch full of requests, and plays a model that writes each one's given answer."""

    def __init__(self, scheduler: Any, vocabulary: Vocabulary, workload: str, prompt: int) -> None:
        self._scheduler, self._vocabulary, self._workload = scheduler, vocabulary, workload
        self._prompt = [100] * prompt
        self._answers: dict[str, list[int]] = {}
        self._spec = None
        if workload != "free":
            source = JsonSchema(SPEED[workload][1])
            prefix = compile_constraint(source, vocabulary).forced_prefix.tokens
            self._spec = ProcessorSpec(dump_source(source), Options(400), forced_prefix=prefix)

    def fill(self, sequences: int) -> None:
        while len(self._scheduler.requests) < sequences:
            number, spec = len(self._answers), self._spec
            tokens = self._vocabulary.encode(
                answer_for(self._workload if spec else "prose", number)
            )
            skipped = len(spec.forced_prefix) if spec else 0
            self._answers[str(number)] = [*tokens[skipped:], self._vocabulary.eos_token]
            params = SamplingParams(
                max_tokens=401,
                stop_token_ids=list(self._vocabulary.eos_tokens),
                extra_args={KEY: pickle.dumps(spec)} if spec else None,
            )
            self._scheduler.add_request(Request(str(number), self._prompt, params, None))

    def sample(self, scheduled: Any) -> ModelRunnerOutput:
        requests = map(self._scheduler.requests.get, scheduled.num_scheduled_tokens)
        return runner_output({request.request_id: self._next(request) for request in requests})

    def _next(self, request: Request) -> list[int]:
        answer = self._answers[request.request_id]
        return [] if request.is_prefill_chunk else [answer[request.num_output_tokens]]


def median_milliseconds(scheduler: Any, workload: str, sequences: int, prompt: int) -> list[float]:
    scheduler.finish_requests(list(scheduler.requests), RequestStatus.FINISHED_ABORTED)
    scheduler.schedule()
    traffic = Traffic(scheduler, scheduler.vocabulary, workload, prompt)
    seconds = defaultdict(list)

    @contextmanager
    def timed(phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[phase].append(time.perf_counter() - start)

    for step in range(150):
        traffic.fill(min(sequences, 8 * (step + 1)))  # by degrees, to spread them over an answer
        with timed("schedule"):
            scheduled = scheduler.schedule()
        with timed("masks"):
            scheduler.get_grammar_bitmask(scheduled)
        output = traffic.sample(scheduled)
        with timed("advance"):
            scheduler.update_from_output(scheduled, output)
    return [1000 * statistics.median(seconds[phase][50:]) for phase in PHASES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B", help="only its vocabulary")
    parser.add_argument("--sequences", type=int, default=256)
    args = parser.parse_args()
    flags = ["--max-model-len=8192", f"--max-num-seqs={args.sequences}"]
    flags += ["--max-num-batched-tokens=65536", "--no-enable-prefix-caching", "--worker-cls=none"]
    config = build_config(load_settings("cpu", flags={"model": args.model}), flags)
    scheduler = new_scheduler(config, blocks=args.sequences * 4500 // BLOCK)
    scheduler.use_v2_model_runner = True
    print(f"| workload | prompt | {', ms | '.join(PHASES)}, ms |\n|---|---|---|---|---|")
    for workload, prompt in [(w, p) for w in ("free", "extraction") for p in (200, 4000)] + [
        ("prose", 200)
    ]:
        figures = median_milliseconds(scheduler, workload, args.sequences, prompt)
        print(
            f"| {workload} | {prompt} | {' | '.join(f'{ms:.2f}' for ms in figures)} |", flush=True
        )


if __name__ == "__main__":
    main()
