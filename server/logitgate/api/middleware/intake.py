"""Reads and checks a request's body, and serves it while it has a place and a client."""

import asyncio
import json
import math
import re
from typing import Any

from starlette.datastructures import Headers
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from logitgate.api.openai.requests.wire import has_more_values
from logitgate.core.tasks import by_size, first_of
from logitgate.engine.base import ModelInfo
from logitgate.errors import BodyTooLargeError, PromptTooLongError, RequestError, SlowClientError
from logitgate.pipeline.admission import Admission, Ticket
from logitgate.settings import Limits, Settings

MAX_NESTING = 400
"""A schema takes two levels for each of its own, and sits a few levels down in a body."""

_PROMPT_FIELDS = {"content", "input", "instructions", "messages", "prompt", "questions", "system"}
_CONVERSATIONS = {"input", "messages"}
_LISTS_OF_PROMPTS = {"prompt", "questions"}
_ATTACHMENT_KEYS = {"file", "file_data", "image_url", "input_audio"}
_SURROGATE = re.compile("[\ud800-\udfff]")
_TOO_DEEP = f"nesting more than {MAX_NESTING} deep"


def parse_body(body: bytes, limits: Limits, context_length: int) -> dict[str, Any]:
    """Raises RequestError."""
    for name, value in (parsed := _parse(body, limits.value_limit(context_length))).items():
        if name in _CONVERSATIONS and isinstance(value, list):
            _check_conversation(name, len(value), limits.max_messages)
        if fault := _find_fault([name, value]):
            param = ascii(name[:80])[1:-1]
            raise RequestError(f"In the body, {param} holds {fault}.", param=param)
        if name in _PROMPT_FIELDS:
            _check_prompt(name, value, limits.prompt_limit(context_length))
    return parsed


def _parse(body: bytes, max_values: int) -> dict[str, Any]:
    try:
        if has_more_values(body, max_values):
            raise BodyTooLargeError(max_values, "values")
        parsed = json.loads(body)
    except RecursionError:
        raise _unreadable(f"it holds {_TOO_DEEP}") from None
    except ValueError as error:
        raise _unreadable(str(error).partition(";")[0]) from None
    if not isinstance(parsed, dict):
        raise _unreadable("it is another kind of value")
    return parsed


def _unreadable(reason: str) -> RequestError:
    message = f"The body must be a JSON object: {reason}."
    return RequestError(message, param=None, code="invalid_body")


def _check_conversation(name: str, length: int, limit: int) -> None:
    if length > limit:
        message = f"{name} has {length:,} entries, above the limit of {limit:,} (max_messages)."
        raise RequestError(message, param=name, code="limit_exceeded")


def _check_prompt(name: str, value: Any, limit: int) -> None:
    """Megabytes of text would take seconds to tokenise, only to overflow the context."""
    prompts = value if name in _LISTS_OF_PROMPTS and isinstance(value, list) else [value]
    if (length := max(map(_text_length, prompts), default=0)) > limit:
        raise PromptTooLongError(name, length, limit)


def _text_length(value: Any) -> int:
    """Without attachments, which have limits or refusals of their own."""
    length, stack = 0, [value]
    while stack:
        if isinstance(value := stack.pop(), str):
            length += len(value)
        elif isinstance(value, dict) and value.get("type") == "input_json":
            length += len(json.dumps(value.get("data"), ensure_ascii=False))
        elif isinstance(value, dict) and value.get("type") != "base64":
            stack += [inner for key, inner in value.items() if key not in _ATTACHMENT_KEYS]
        elif isinstance(value, list):
            stack += value
    return length


def _find_fault(level: list[Any]) -> str | None:
    for _ in range(MAX_NESTING):
        below: list[Any] = []
        for value in level:
            if isinstance(value, str):
                if not value.isascii() and _SURROGATE.search(value):
                    return "a lone surrogate"
            elif isinstance(value, dict):
                below += [*value, *value.values()]
            elif isinstance(value, list):
                below += value
            elif isinstance(value, float) and not math.isfinite(value):
                return "a number that is not finite"
        if not (level := below):
            return None
    return _TOO_DEEP


class Intake:
    def __init__(
        self, app: ASGIApp, settings: Settings, admission: Admission, model: ModelInfo
    ) -> None:
        self._app = app
        self._settings = settings
        self._admission = admission
        self._context_length = model.context_length
        self._max_bytes = settings.body_limit(takes_images=model.vision is not None)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not _has_route(scope):
            return await self._app(scope, receive, send)
        if int(Headers(scope=scope).get("content-length", 0)) > self._max_bytes:
            raise BodyTooLargeError(self._max_bytes)
        tenant = b"" if self._settings.share_prefix_cache else scope.get("auth", b"")
        with self._admission.enter(tenant) as ticket:
            if (body := await self._read(receive)) is not None:
                serving = self._serve(scope, receive, send, body, ticket)
                await first_of(serving, _disconnect(receive))
        return None

    async def _serve(
        self, scope: Scope, receive: Receive, send: Send, body: bytes, ticket: Ticket
    ) -> None:
        parsed = await by_size(len(body), parse_body, body, self._settings, self._context_length)
        state = {"ticket": ticket, "body": body, "json": parsed}
        await self._app({**scope, "state": state}, receive, self._impatient(send))

    async def _read(self, receive: Receive) -> bytes | None:
        """None if the client left."""
        body, seconds = bytearray(), self._settings.client_timeout
        try:
            async with asyncio.timeout(seconds):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    if len(body) > self._max_bytes:
                        raise BodyTooLargeError(self._max_bytes)
                    if not message.get("more_body"):
                        return bytes(body)
        except TimeoutError:
            raise SlowClientError.of("body", seconds) from None
        return None

    def _impatient(self, send: Send) -> Send:
        """A send waits only while the connection's buffers are full."""

        async def send_in_time(message: Message) -> None:
            try:
                async with asyncio.timeout(self._settings.client_timeout):
                    await send(message)
            except TimeoutError:
                raise SlowClientError("The client stopped reading (client_timeout).") from None

        return send_in_time


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _has_route(scope: Scope) -> bool:
    """If not, the router says so, whatever the body is."""
    return any(route.matches(scope)[0] is Match.FULL for route in scope["app"].routes)
