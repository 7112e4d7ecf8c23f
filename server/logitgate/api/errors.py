"""The one place where errors become OpenAI's error envelope."""

import logging
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from logitgate.errors import EngineDownError, LogitgateError, RequestError, UnknownModelError
from logitgate.metrics import Metrics

logger = logging.getLogger(__name__)

_STATUS = {UnknownModelError: 404, RequestError: 400, EngineDownError: 503}


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorReply(BaseModel):
    error: ErrorDetail


def install_error_handlers(app: FastAPI, metrics: Metrics) -> None:
    async def handle(request: Request, error: Exception) -> JSONResponse:
        status, reply = report(error, metrics)
        headers = error.headers if isinstance(error, HTTPException) else None
        return JSONResponse(reply.model_dump(), status, headers)

    for kind in (LogitgateError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, handle)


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
        logger.error("Unexpected error", exc_info=error)
        status, message, param, code = 500, "The server's log says why.", None, "internal_error"
    metrics.errors.labels(code).inc()
    kind = "invalid_request_error" if status < 500 else "server_error"
    return status, ErrorReply(error=ErrorDetail(message=message, type=kind, param=param, code=code))


def _request_error(error: RequestValidationError) -> RequestError:
    # A union reports one fault for each of its members. The deepest is the one that was meant.
    faults = error.errors()
    same_field = [fault for fault in faults if fault["loc"][:2] == faults[0]["loc"][:2]]
    fault = max(same_field, key=lambda fault: len(fault["loc"]))
    if fault["type"] == "json_invalid" or len(fault["loc"]) < 2:
        message = "The body must be a JSON object, sent as Content-Type: application/json."
        return RequestError(message, param=None, code="invalid_body")
    param = _param(fault["loc"][1:], error.body, missing=fault["type"] == "missing")
    return RequestError(f"Invalid {param}: {fault['msg']}.", param=param)


def _param(location: tuple[Any, ...], value: Any, *, missing: bool) -> str:
    """Like `messages[0].role`. Following the body skips the names pydantic gives union members."""
    path = ""
    for depth, part in enumerate(location, 1):
        if isinstance(value, list) and isinstance(part, int):
            path, value = f"{path}[{part}]", value[part]
        elif isinstance(value, dict) and (part in value or (missing and depth == len(location))):
            path, value = f"{path}.{part}", value.get(part)
    return path.removeprefix(".")
