"""Gathers a request's image files within the limits, and lends threads for the work on them."""

import asyncio
from base64 import b64decode
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from contextvars import copy_context
from typing import TypeVar
from urllib.parse import unquote_to_bytes

import httpx
from PIL.Image import Image

from logitgate.core.tasks import each_of
from logitgate.engine.base import Vision
from logitgate.errors import ImageError
from logitgate.prompts.images.decoding import decode_images
from logitgate.prompts.images.fetching import Fetcher
from logitgate.prompts.turns import PlacedImage
from logitgate.settings import Settings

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
