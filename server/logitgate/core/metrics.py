"""Prometheus metrics. Labels take their values from fixed sets; `Accounts` bounds its own."""

from collections.abc import Sequence
from multiprocessing import current_process, parent_process
from typing import Literal

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_STEP_SECONDS = (2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1)


class Metrics:
    def __init__(self, is_shared: bool = False) -> None:
        """If shared, values go to the files of the client's multiprocess mode, and are added up."""
        self.is_shared = is_shared
        disable_created_metrics()  # type: ignore[no-untyped-call]  # they would double the series
        self._registry = CollectorRegistry()

        self.requests = self.counter("requests", "Ended HTTP requests", "route", "status")
        self.request_seconds = self._histogram(
            "request_seconds", "Time from a request's arrival to its reply's end", "route"
        )
        self.key_requests = self.counter("key_requests", "Requests, by API key's name", "key")
        self.key_tokens = self.counter("key_tokens", "Tokens, by API key's name", "key", "kind")
        self.errors = self.counter("errors", "Error replies, also within streams", "code")
        self.open_answers = self._gauge("open_answers", "Answers that are running or queued")
        self.max_open_answers = self._gauge("max_open_answers", "Open answers before a 429", "max")

        self.answers = self.counter("answers", "Finished answers", "constraint", "finish_reason")
        self.answer_seconds = self._histogram("answer_seconds", "Time to generate an answer")
        self.first_token_seconds = self._histogram(
            "first_token_seconds", "Time to the model's first token, with compiling and queueing"
        )
        self.prompt_tokens = self.counter("prompt_tokens", "Tokens of prompts")
        self.completion_tokens = self.counter("completion_tokens", "Tokens of finished answers")
        self.jumped_tokens = self.counter("jumped_tokens", "Tokens that cost no decode step")
        self.steps = self.counter("steps", "Decode steps under a constraint")
        self.step_seconds = self._histogram(
            "step_seconds", "An answer's mean processor time for a step", buckets=_STEP_SECONDS
        )
        self.vetoes = self.counter("vetoes", "Sampled tokens that were turned down")
        self.overruled_values = self.counter(
            "overruled_values", "Values in which the model was denied its first choice", "keyword"
        )
        self.overruled_values.labels("enum")  # or a dashboard would have no data
        self.budget_closes = self.counter("budget_closes", "Answers that the budget closed")
        self.safety_net_failures = self.counter(
            "safety_net_failures", "Answers that failed the final validation"
        )
        self.safety_net_skips = self.counter(
            "safety_net_skips", "Answers on which the final validation reached no verdict"
        )

        self.constraint_lookups = self.counter(
            "constraint_lookups", "Uses of the constraint cache", "result"
        )
        for result in ("hit", "merged", "miss"):  # or a share of none would be no data
            self.constraint_lookups.labels(result)
        self.constraint_cache_bytes = self._gauge(
            "constraint_cache_bytes", "Estimated size of a worker's compiled constraints", "max"
        )
        self.open_compiles = self._gauge("open_compiles", "Compiles that are running or queued")
        self.compile_seconds = self._histogram(
            "compile_seconds", "Time until a new constraint is ready or refused"
        )

    def render(self) -> bytes:
        """Ours, then the default registry, which has vLLM's and the process's."""
        if not self.is_shared:
            return generate_latest(self._registry) + generate_latest(REGISTRY)
        registry, first = CollectorRegistry(), parent_process() or current_process()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        ProcessCollector(pid=lambda: first.pid or "self", registry=registry)
        return generate_latest(registry)

    def counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(name, description, labels, "logitgate", registry=self._registry)

    def _gauge(self, name: str, description: str, total: Literal["sum", "max"] = "sum") -> Gauge:
        return Gauge(
            name, description, (), "logitgate", registry=self._registry, multiprocess_mode=total
        )

    def _histogram(
        self, name: str, description: str, *labels: str, buckets: Sequence[float] = _SECONDS
    ) -> Histogram:
        return Histogram(
            name, description, labels, "logitgate", registry=self._registry, buckets=buckets
        )
