"""Serves a request with a body: with a place in the queue, and only while its client is there."""

import asyncio

from starlette.datastructures import Headers
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from logitgate.api.middleware.json_body import parse_body
from logitgate.engine.base import ModelInfo
from logitgate.errors import BodyTooLargeError, SlowClientError
from logitgate.flow.admission import Admission, Ticket
from logitgate.flow.offloading import by_size
from logitgate.flow.tasks import first_of
from logitgate.settings import Settings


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
            if (body := await self._read_in_time(receive)) is not None:
                serving = self._serve(scope, receive, send, body, ticket)
                await first_of(serving, _disconnect(receive))
        return None

    async def _serve(
        self, scope: Scope, receive: Receive, send: Send, body: bytes, ticket: Ticket
    ) -> None:
        parsed = await by_size(len(body), parse_body, body, self._settings, self._context_length)
        state = {"ticket": ticket, "body": body, "json": parsed}
        await self._app({**scope, "state": state}, receive, self._impatient(send))

    async def _read_in_time(self, receive: Receive) -> bytes | None:
        seconds = self._settings.client_timeout
        try:
            async with asyncio.timeout(seconds):
                return await self._read(receive)
        except TimeoutError:
            raise SlowClientError.of("body", seconds) from None

    async def _read(self, receive: Receive) -> bytes | None:
        """None if the client left."""
        body = bytearray()
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > self._max_bytes:
                raise BodyTooLargeError(self._max_bytes)
            if not message.get("more_body"):
                return bytes(body)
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
