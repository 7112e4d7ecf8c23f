"""The one place where errors become OpenAI's or Anthropic's error envelope."""

import logging
from collections.abc import Mapping
from typing import Any, Literal, Self

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from logitgate.core import logs
from logitgate.core.metrics import Metrics
from logitgate.errors import (
    ApiKeyError,
    BodyTooLargeError,
    BusyError,
    CompileInterruptedError,
    EngineDownError,
    EngineStalledError,
    HeadersTooLargeError,
    LogitgateError,
    OverruledError,
    RequestError,
    ShuttingDownError,
    SlowClientError,
    UnknownModelError,
)

logger = logging.getLogger(__name__)

_STATUS = {
    ApiKeyError: 401,
    UnknownModelError: 404,
    SlowClientError: 408,
    BodyTooLargeError: 413,
    HeadersTooLargeError: 431,
    RequestError: 400,
    OverruledError: 422,
    BusyError: 429,
    CompileInterruptedError: 503,
    EngineDownError: 503,
    EngineStalledError: 503,
    ShuttingDownError: 503,
}
_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_ANTHROPIC_TYPES = {
    404: "not_found_error",
    413: "request_too_large",
    500: "api_error",
    503: "overloaded_error",
}


# These lie below the replies, and so cannot inherit from their `ReplyModel`.
class ErrorDetail(BaseModel, use_attribute_docstrings=True):
    message: str
    """What went wrong, for a person to read."""
    type: str
    """`invalid_request_error`, `authentication_error`, `rate_limit_error` or `server_error`."""
    param: str | None
    """The request field at fault, such as `messages[0].role`, or null if there is none."""
    code: str | None
    """The cause, for a program to test, such as `budget_too_small` or `server_busy`."""
    overruled: list[dict[str, Any]] | None = Field(None, exclude_if=lambda value: value is None)
    """In a 422, the value that failed the request: its `pointer`, the `keyword` that stood in the
    way, and what the model `wanted`."""


class ErrorReply(BaseModel, use_attribute_docstrings=True):
    error: ErrorDetail
    """Why the request failed. A stream that fails late sends this as an event."""


class AnthropicError(ErrorReply, use_attribute_docstrings=True):
    type: Literal["error"] = "error"
    """Tells an error from a message, and from a stream's other events."""
    request_id: str | None
    """The same as the `X-Request-ID` header."""

    @classmethod
    def of(cls, status: int, reply: ErrorReply) -> Self:
        error = reply.error.model_copy()
        error.type = _ANTHROPIC_TYPES.get(status, error.type)
        if error.code == "context_length_exceeded":  # at these words, Claude Code compacts
            error.message = f"Prompt is too long. {error.message}"
        return cls(error=error, request_id=logs.request_fields.get({}).get("request_id"))


def route_path(scope: Scope) -> str:
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


def install_error_handlers(app: FastAPI, metrics: Metrics) -> None:
    async def handle(request: Request, error: Exception) -> JSONResponse:
        return _response(error, request.scope, metrics)

    for kind in (RequestValidationError, HTTPException):
        app.add_exception_handler(kind, handle)


class ErrorBoundary:
    """Answers for our errors and for faults. Starlette would for faults, without our headers."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def watched_send(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        try:
            await self._app(scope, receive, watched_send)
        except Exception as error:
            if scope["type"] != "http":
                raise
            response = _response(error, scope, self._metrics)
            if not started:
                await response(scope, receive, send)


def _response(error: Exception, scope: Scope, metrics: Metrics) -> JSONResponse:
    status, reply = report(error, metrics)
    if route_path(scope).startswith("/v1/messages"):
        reply = AnthropicError.of(status, reply)
    return JSONResponse(reply.model_dump(), status, _headers(error))


def _headers(error: Exception) -> Mapping[str, str] | None:
    match error:
        case HTTPException():
            return error.headers
        case BusyError():
            return {"retry-after": str(error.retry_after)}
        case ApiKeyError():
            return {"www-authenticate": "Bearer"}
        case SlowClientError():
            return {"connection": "close"}
    return None


def report(error: Exception, metrics: Metrics) -> tuple[int, ErrorReply]:
    """Counts the error, and gives its status and body."""
    if isinstance(error, RequestValidationError):
        error = _request_error(error)
    if isinstance(error, LogitgateError):
        status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 500)
        message, param, code = str(error), error.param, error.code
    elif isinstance(error, HTTPException):
        status, message, param, code = error.status_code, error.detail, None, "http_error"
    else:
        logger.error("Unexpected %s", logs.describe_fault(error))
        status, message, param, code = 500, "The server's log says why.", None, "internal_error"
    metrics.errors.labels(code).inc()
    logs.note(error=code)
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    overruled = [error.overruled] if isinstance(error, OverruledError) else None
    detail = ErrorDetail(message=message, type=kind, param=param, code=code, overruled=overruled)
    return status, ErrorReply(error=detail)


def _request_error(error: RequestValidationError) -> RequestError:
    # A union reports one fault for each of its members. The deepest is the one that was meant.
    faults = error.errors()
    same_field = [fault for fault in faults if fault["loc"][:2] == faults[0]["loc"][:2]]
    fault = max(same_field, key=lambda fault: len(fault["loc"]))
    if fault["type"] == "json_invalid" or len(fault["loc"]) < 2:
        message = "The body must be a JSON object, sent as Content-Type: application/json."
        return RequestError(message, param=None, code="invalid_body")
    param = _param(fault["loc"][1:], error.body, missing=fault["type"] == "missing")
    reason = fault["msg"].removeprefix("Value error, ")
    return RequestError(f"Invalid {param}: {reason}.", param=param)


def _param(location: tuple[Any, ...], value: Any, *, missing: bool) -> str:
    """Like `messages[0].role`. Following the body skips the names pydantic gives union members."""
    path = ""
    for depth, part in enumerate(location, 1):
        if isinstance(value, list) and isinstance(part, int):
            path, value = f"{path}[{part}]", value[part] if part < len(value) else None
        elif (
            isinstance(value, dict)
            and value.get("type") == part
            and value.keys() & location[depth : depth + 1]
        ):
            continue  # a member that is named like one of its own fields
        elif isinstance(value, dict) and (part in value or (missing and depth == len(location))):
            path, value = f"{path}.{part}", value.get(part)
    return path.removeprefix(".")
