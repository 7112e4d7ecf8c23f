"""Spreads requests over servers, and sends again those that a server could not take."""

import asyncio
import json
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Self

import httpx

from logitgate.errors import LogitgateError, ReplyError, UnreachableError

_TIMEOUT = httpx.Timeout(3600, connect=10)
_ATTEMPTS = 3
"""For a request that may itself be why a server fails."""
_REST_SECONDS = 1
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout)


@dataclass
class _Lane:
    """One connection. httpx's own pool takes time in the square of its size."""

    url: str
    client: httpx.AsyncClient | None = None


class Servers:
    """A request takes the first lane that is free, so a faster server gets more of them."""

    def __init__(
        self,
        urls: Sequence[str],
        concurrency: int,
        *,
        api_key: str | None = None,
        socket_path: str | None = None,
        patience: float = 60,
    ) -> None:
        """`concurrency` is for each server. `patience` is how long all of them may be down."""
        self.urls = list(dict.fromkeys(map(_root, urls)))
        self._lanes = [_Lane(url) for _ in range(concurrency) for url in self.urls]
        self._free: asyncio.Queue[_Lane] = asyncio.Queue()
        for lane in self._lanes:
            self._free.put_nowait(lane)
        self._headers = {"content-type": "application/json"}
        self._headers |= {"authorization": f"Bearer {api_key}"} if api_key else {}
        self._socket_path = socket_path
        self._verify = False if socket_path else httpx.create_ssl_context()
        self._patience = patience
        self._down_since: dict[str, float] = {}

    @property
    def width(self) -> int:
        """How many requests can be open at once."""
        return len(self._lanes)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        for lane in self._lanes:
            if lane.client:
                await lane.client.aclose()

    async def list_each(self, path: str) -> list[dict[str, Any]]:
        """Every server's list, by id. With no second try, a wrong address shows at once."""
        listings = []
        for lane in self._lanes[: len(self.urls)]:
            try:
                listings.append(_by_id(body_of(await self._client(lane).get(path, timeout=30))))
            except (httpx.RequestError, ReplyError) as error:
                raise UnreachableError(f"{lane.url}{path}: {_describe(error)}") from error
        return listings

    async def post(self, path: str, body: Any) -> Any:
        """Raises ReplyError or UnreachableError."""
        return body_of(await self.send(path, body))

    async def send(self, path: str, body: Any) -> httpx.Response:
        """A server's last word on the request. Raises ReplyError or UnreachableError."""
        content, attempts = json.dumps(body).encode(), 0
        while True:
            lane = await self._free.get()
            # A proxy answers for a server that is down, so the request is not to blame.
            counts = lane.url not in self._down_since or len(self._down_since) == len(self.urls)
            try:
                reply = await self._send_once(lane, path, content)
            except httpx.RequestError as error:
                attempts += counts and not isinstance(error, _NOT_SENT)
                if attempts == _ATTEMPTS:
                    raise ReplyError(f"No reply came: {_describe(error)}") from error
                continue
            if reply.status_code == 429:
                await asyncio.sleep(_wait_of(reply))
            elif reply.status_code != 503:
                attempts += counts
                if not reply.is_server_error or attempts == _ATTEMPTS:
                    return reply

    def stream(self, path: str, body: Any) -> Iterator[Any]:
        """The first server's chunks. Blocks, and raises ReplyError or UnreachableError."""
        transport = httpx.HTTPTransport(uds=self._socket_path, verify=self._verify)
        with httpx.Client(headers=self._headers, timeout=_TIMEOUT, transport=transport) as client:
            try:
                with client.stream("POST", self.urls[0] + path, content=json.dumps(body)) as reply:
                    yield from _chunks(reply)
            except httpx.RequestError as error:
                raise UnreachableError(f"The stream broke off: {_describe(error)}") from error

    async def _send_once(self, lane: _Lane, path: str, content: bytes) -> httpx.Response:
        rest = 0.0
        try:
            reply = await self._client(lane).post(path, content=content)
            rest = _wait_of(reply)
            self._note(lane.url, f"status {reply.status_code}" if reply.status_code > 500 else None)
            return reply
        except httpx.RequestError as error:
            rest = _REST_SECONDS
            self._note(lane.url, _describe(error))
            raise
        finally:
            asyncio.get_running_loop().call_later(rest, self._free.put_nowait, lane)

    def _note(self, url: str, fault: str | None) -> None:
        if fault is None:
            self._down_since.pop(url, None)
            return
        self._down_since.setdefault(url, now := time.monotonic())
        latest = max(self._down_since.get(each, math.inf) for each in self.urls)
        if now - latest >= self._patience:
            who = "The model's process has stopped" if self._socket_path else f"{url} is down"
            raise UnreachableError(f"{who}: {fault}")

    def _client(self, lane: _Lane) -> httpx.AsyncClient:
        if lane.client is None:
            path = self._socket_path
            lane.client = httpx.AsyncClient(
                base_url=lane.url,
                headers=self._headers,
                timeout=_TIMEOUT,
                verify=self._verify,
                transport=httpx.AsyncHTTPTransport(uds=path, verify=False) if path else None,
            )
        return lane.client


def body_of(reply: httpx.Response) -> Any:
    """Raises ReplyError, unless the reply is a success."""
    try:
        body = reply.json()
        if reply.is_success:
            return body
        error = body["error"]
        raise ReplyError(error["message"], reply.status_code, error.get("code"), error.get("param"))
    except (ValueError, KeyError, TypeError):  # a proxy's own page
        message = f"The server answered with status {reply.status_code} and {reply.text[:80]!r}."
        raise ReplyError(message, reply.status_code) from None


def _chunks(reply: httpx.Response) -> Iterator[Any]:
    if not reply.is_success:
        reply.read()
        body_of(reply)
    rest = b""
    for data in reply.iter_bytes():  # httpx's own lines would end at a U+2028 within a string
        *events, rest = (rest + data).split(b"\n\n")
        for chunk in (json.loads(each[6:]) for each in events if each != b"data: [DONE]"):
            if error := chunk.get("error"):
                status = 422 if error["code"] == "overruled" else 500
                raise ReplyError(error["message"], status, error["code"], error["param"])
            yield chunk


def _by_id(listing: Any) -> dict[str, Any]:
    match listing:
        case {"data": [{"id": _}, *_] as entries}:
            return {entry["id"]: entry for entry in entries}
    raise ReplyError(f"It is no logitgate server, since it answered {listing!r:.80}.")


def _root(url: str) -> str:
    """The OpenAI SDK's form of an address ends in /v1."""
    with suppress(httpx.InvalidURL):
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and 0 <= (parsed.port or 0) < 1 << 16:
            return url.rstrip("/").removesuffix("/v1")
    raise LogitgateError(f"{url!r} is no address. Write it like http://127.0.0.1:8000")


def _wait_of(reply: httpx.Response) -> float:
    """How long the server is to be left alone."""
    if reply.status_code != 429 and not reply.is_server_error:
        return 0
    asked = reply.headers.get("retry-after", "")
    with suppress(ValueError):
        seconds = parsedate_to_datetime(asked).timestamp() - time.time() if ":" in asked else asked
        if 0 < float(seconds) < math.inf:
            return float(seconds)
    return _REST_SECONDS


def _describe(error: Exception) -> str:
    return str(error) or type(error).__name__
