"""Gives each request an id, and logs, counts and traces it when it ends."""

import re
import time
import uuid
from contextlib import nullcontext
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from logitgate.core import logs, traces
from logitgate.core.metrics import Metrics

REQUEST_ID = "x-request-id"

_SAFE_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")
_POLLED = {"/health", "/metrics"}
_CLIENT_LEFT = 499


class AccessLog:
    def __init__(self, app: ASGIApp, metrics: Metrics, enabled: bool) -> None:
        self._app = app
        self._metrics = metrics
        self._enabled = enabled

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        fields: dict[str, Any] = {
            "request_id": _request_id(scope),
            "method": scope["method"],
            "route": _route(scope),
            "status": _CLIENT_LEFT,
        }

        async def tagged_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                fields["status"] = message["status"]
                MutableHeaders(scope=message)[REQUEST_ID] = fields["request_id"]
            await send(message)

        token, started = logs.request_fields.set(fields), time.perf_counter()
        try:
            is_polled = fields["route"] in _POLLED
            with nullcontext() if is_polled else traces.request_span(fields, Headers(scope=scope)):
                return await self._app(scope, receive, tagged_send)
        finally:
            self._record(fields, time.perf_counter() - started)
            logs.request_fields.reset(token)

    def _record(self, fields: dict[str, Any], seconds: float) -> None:
        route, status = fields["route"], fields["status"]
        self._metrics.requests.labels(route, status).inc()
        self._metrics.request_seconds.labels(route).observe(seconds)
        if (key := fields.get("key")) and route not in _POLLED:
            self._metrics.key_requests.labels(key).inc()
            for kind in ("prompt", "cached", "completion"):
                self._metrics.key_tokens.labels(key, kind).inc(fields.get(f"{kind}_tokens", 0))
        if self._enabled and not (route in _POLLED and status == 200):
            logs.note(seconds=round(seconds, 3))
            logs.access.info("request")


def _request_id(scope: Scope) -> str:
    given = Headers(scope=scope).get(REQUEST_ID, "")
    return given if _SAFE_ID.fullmatch(given) else f"req_{uuid.uuid4().hex}"


def _route(scope: Scope) -> str:
    """The route's pattern. The path itself is the client's text, and has no bound."""
    wrong_method = None
    for route in scope["app"].routes:  # as the router picks one
        if (match := route.matches(scope)[0]) is Match.FULL:
            return str(route.path)
        if match is Match.PARTIAL:
            wrong_method = wrong_method or route.path
    return wrong_method or "other"
