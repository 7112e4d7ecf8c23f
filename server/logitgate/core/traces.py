"""OpenTelemetry spans. vLLM sets up the SDK, and without `--otlp-traces-endpoint` these do nothing.

As in the log, nothing that a client wrote belongs in a span.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from itertools import pairwise
from typing import Any

from opentelemetry import propagate, trace

from logitgate.core import logs

_tracer = trace.get_tracer("logitgate")


def span(name: str, **options: Any) -> AbstractContextManager[trace.Span]:
    # An error's message may quote a prompt.
    return _tracer.start_as_current_span(
        name, record_exception=False, set_status_on_exception=False, **options
    )


@contextmanager
def request_span(fields: Mapping[str, Any], headers: Mapping[str, str]) -> Iterator[None]:
    """Takes the fields of the access log, and reads them when the request ends."""
    name = f"{fields['method']} {fields['route']}"
    with span(name, context=propagate.extract(headers), kind=trace.SpanKind.SERVER) as request:
        try:
            yield
        finally:
            if request.is_recording():
                _describe(request, fields)
                logs.note(trace_id=f"{request.get_span_context().trace_id:032x}")


def _describe(request: trace.Span, fields: Mapping[str, Any]) -> None:
    standard = {
        "method": "http.request.method",
        "route": "http.route",
        "status": "http.response.status_code",
        "prompt_tokens": "gen_ai.usage.input_tokens",
        "completion_tokens": "gen_ai.usage.output_tokens",
    }
    request.set_attributes({standard.get(k, f"logitgate.{k}"): v for k, v in fields.items()})
    if fields["status"] >= 500:
        request.set_status(trace.StatusCode.ERROR)


class SequenceTrace:
    """One sequence's way through the engine, whose clock may be another machine's."""

    def __init__(self) -> None:
        self.headers: dict[str, str] = {}
        if trace.get_current_span().is_recording():
            propagate.inject(self.headers)
        self._parent = trace.set_span_in_context(trace.get_current_span())
        self._times = [time.time_ns()]

    def see_output(self, prefill_seconds: float) -> None:
        if len(self._times) == 1:
            now = time.time_ns()
            self._times += [max(now - int(prefill_seconds * 1e9), self._times[0]), now]

    def end(self) -> None:
        bounds = pairwise([*self._times, time.time_ns()]) if self.headers else ()
        for name, (start, end) in zip(("queue", "prefill", "decode"), bounds, strict=False):
            _tracer.start_span(name, self._parent, start_time=start).end(end)
