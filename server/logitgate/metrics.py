"""Prometheus metrics. No label takes its values from a request."""

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self.answers = self._counter("answers", "Finished answers", "constraint", "finish_reason")
        self.errors = self._counter("errors", "Error replies", "code")
        self.prompt_tokens = self._counter("prompt_tokens", "Tokens of prompts")
        self.completion_tokens = self._counter("completion_tokens", "Tokens of finished answers")
        self.jumped_tokens = self._counter("jumped_tokens", "Tokens that cost no decode step")
        self.vetoes = self._counter("vetoes", "Sampled tokens that were turned down")
        self.budget_closes = self._counter("budget_closes", "Answers that the budget closed")
        self.safety_net_failures = self._counter(
            "safety_net_failures", "Answers that failed the final validation"
        )
        self.constraint_lookups = self._counter(
            "constraint_lookups", "Uses of the constraint cache", "result"
        )
        self.compile_seconds = self._histogram("compile_seconds", "Time to compile a constraint")
        self.answer_seconds = self._histogram("answer_seconds", "Time to generate an answer")

    def render(self) -> bytes:
        """Ours, then the default registry, which has vLLM's and the process's."""
        return generate_latest(self._registry) + generate_latest(REGISTRY)

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(name, description, labels, "logitgate", registry=self._registry)

    def _histogram(self, name: str, description: str) -> Histogram:
        return Histogram(
            name, description, namespace="logitgate", registry=self._registry, buckets=_SECONDS
        )
