"""Reads or fetches a request's image files within the limits, and lends threads to work on them."""

import asyncio
import ssl
from base64 import b64decode
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from contextvars import copy_context
from fnmatch import fnmatchcase
from functools import cached_property
from importlib.metadata import version
from typing import TypeVar
from urllib.parse import unquote_to_bytes

import httpx
from PIL.Image import Image

from logitgate.core.tasks import each_of
from logitgate.engine.base import Vision
from logitgate.errors import ImageError
from logitgate.prompts.images.decoding import decode_images
from logitgate.prompts.turns import PlacedImage
from logitgate.settings import Settings

_MOST_REDIRECTS = 5
_PORTS = {"http": 80, "https": 443}
# A compressed body would let a few bytes stand for any number.
_HEADERS = {"user-agent": f"logitgate/{version('logitgate')}", "accept-encoding": "identity"}
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
T = TypeVar("T")
Files = dict[PlacedImage, bytes]
_THREADS = 2
"""One decodes while the other waits for vLLM's processor, which takes one request at a time."""


def is_data_url(url: str) -> bool:
    return url[:5].lower() == "data:"


def read_data_url(url: str, param: str) -> bytes:
    """Its media type is not read: clients often call a PNG a JPEG, and the bytes tell."""
    header, comma, payload = url.partition(",")
    if not comma:
        raise ImageError(param, "is no data URL, which reads data:image/png;base64,...")
    data = unquote_to_bytes(payload)
    if not header.rstrip().lower().endswith("base64"):
        return data
    digits = data.translate(_URL_SAFE, b" \t\r\n").rstrip(b"=")
    try:
        return b64decode(digits + b"=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise ImageError(param, "holds no valid base64 after its comma.") from None


class Fetcher:
    """Fetches images from the hosts that the operator lists, and from no others."""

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


class _Allowance:
    """The bytes that one request's images may still have."""

    def __init__(self, limit: int) -> None:
        self._limit = self._left = limit

    def take(self, data: bytes, param: str) -> bytes:
        self._left -= len(data)
        if self._left < 0:
            raise ImageError(
                param,
                f"takes the request's images above the limit of {self._limit:,} bytes "
                "(max_image_bytes). Scale it down, or save it as a JPEG.",
                code="limit_exceeded",
            )
        return data


class ImageLoader:
    def __init__(self, settings: Settings, vision: Vision | None) -> None:
        self._settings = settings
        self._most = min(settings.max_images, vision.max_images) if vision else 0
        self._fetcher = Fetcher(settings.allowed_media_domains)
        # Text never waits behind these, and only these hold decoded pixels.
        self._threads = ThreadPoolExecutor(_THREADS, "images")

    async def with_pictures(self, files: Files, work: Callable[[dict[str, Image]], T]) -> T:
        """Decodes the files, and does the work on them, off the event loop."""

        def run() -> T:
            return work(decode_images(files, self._settings.max_image_pixels))

        return await asyncio.wrap_future(self._threads.submit(copy_context().run, run))

    async def gather(self, images: Sequence[PlacedImage]) -> Files:
        """Raises ImageError. Nothing is fetched for a request that can be refused without."""
        self._check_count(images)
        remote = [image for image in images if not is_data_url(image.url)]
        urls = {image: self._fetcher.check(image.url, image.param) for image in remote}
        allowance = _Allowance(self._settings.max_image_bytes)
        files = await asyncio.to_thread(_read_inline, images, allowance)
        fetched = await each_of(
            lambda image: self._fetch(urls[image], image.param, allowance), remote, len(remote)
        )
        return files | dict(zip(remote, fetched, strict=True))

    def _check_count(self, images: Sequence[PlacedImage]) -> None:
        if len(images) <= self._most:
            return
        param = images[self._most].param
        if not self._most:
            reason = f"is an image, but {self._settings.model_name} takes only text on this server."
            raise ImageError(param, reason, code="unsupported_parameter")
        whose = "max_images" if self._most == self._settings.max_images else "the model's own"
        reason = f"takes the request above the limit of {self._most} images ({whose})."
        raise ImageError(param, reason, code="limit_exceeded")

    async def _fetch(self, url: httpx.URL, param: str, allowance: _Allowance) -> bytes:
        seconds = self._settings.image_fetch_timeout
        try:
            async with asyncio.timeout(seconds), aclosing(self._fetcher.fetch(url, param)) as file:
                return b"".join([allowance.take(piece, param) async for piece in file])
        except TimeoutError:
            reason = f"did not arrive within {seconds:g} seconds (image_fetch_timeout)."
            raise ImageError(param, reason) from None


def _read_inline(images: Sequence[PlacedImage], allowance: _Allowance) -> Files:
    return {
        image: allowance.take(read_data_url(image.url, image.param), image.param)
        for image in images
        if is_data_url(image.url)
    }
