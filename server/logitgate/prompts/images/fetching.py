"""Fetches images from the hosts that the operator lists, and from no others."""

import ssl
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from fnmatch import fnmatchcase
from functools import cached_property
from importlib.metadata import version

import httpx

from logitgate.errors import ImageError

_MOST_REDIRECTS = 5
_PORTS = {"http": 80, "https": 443}
# A compressed body would let a few bytes stand for any number.
_HEADERS = {"user-agent": f"logitgate/{version('logitgate')}", "accept-encoding": "identity"}


class Fetcher:
    def __init__(self, hosts: Sequence[str]) -> None:
        """Each is `host`, `host:port` or `*.domain`."""
        self._hosts = [httpx.URL(f"//{host}") for host in hosts]

    def check(self, text: str, param: str) -> httpx.URL:
        """Raises ImageError for a URL that is not to be fetched."""
        if (url := _web_url(text)) is None:
            raise ImageError(
                param,
                "must be a data URL, such as data:image/png;base64,..., or an http(s) URL. "
                "This server reads no files.",
            )
        if not self._is_listed(url):
            raise _unlisted(param, "is on", url)
        return url

    async def fetch(self, url: httpx.URL, param: str) -> AsyncGenerator[bytes, None]:
        """The file, piece by piece. The caller bounds its size and the time."""
        # A bare transport keeps no cookies, heeds no proxy and logs no URL, which may be signed.
        async with httpx.AsyncHTTPTransport(verify=self._tls) as transport:
            try:
                async with aclosing(await self._follow(transport, url, param)) as response:
                    async for piece in response.aiter_raw():
                        yield piece
            except httpx.HTTPError as error:
                reason = str(error) or type(error).__name__
                raise ImageError(param, f"could not be fetched: {reason:.200}") from error

    async def _follow(
        self, transport: httpx.AsyncHTTPTransport, url: httpx.URL, param: str
    ) -> httpx.Response:
        for _ in range(_MOST_REDIRECTS + 1):
            request = httpx.Request("GET", url, headers=_HEADERS)
            response = await transport.handle_async_request(request)
            if response.status_code == httpx.codes.OK:
                return response
            await response.aclose()
            url = self._redirection(url, response, param)
        raise ImageError(param, f"redirects more than {_MOST_REDIRECTS} times.")

    def _redirection(self, url: httpx.URL, response: httpx.Response, param: str) -> httpx.URL:
        if not response.has_redirect_location:
            reason = f"could not be fetched: its host answered with {response.status_code}."
            raise ImageError(param, reason)
        if (target := _web_url(response.headers["location"], url)) is None:
            raise ImageError(param, "redirects to what is no http(s) URL.")
        if not self._is_listed(target):
            raise _unlisted(param, "redirects to", target)
        return target

    def _is_listed(self, url: httpx.URL) -> bool:
        port = url.port or _PORTS[url.scheme]
        return any(
            fnmatchcase(url.raw_host, listed.raw_host) and listed.port in (None, port)
            for listed in self._hosts
        )

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()


def _web_url(text: str, base: httpx.URL | None = None) -> httpx.URL | None:
    try:
        url = base.join(text) if base else httpx.URL(text)
        is_web = url.scheme in _PORTS and url.host and 0 <= (url.port or 0) < 1 << 16
    except (httpx.InvalidURL, ValueError):
        return None
    return url if is_web else None


def _unlisted(param: str, verb: str, url: httpx.URL) -> ImageError:
    return ImageError(
        param,
        f"{verb} {url.netloc.decode():.200}, from which this server does not fetch "
        "(allowed_media_domains). Send the image as a data URL.",
    )
