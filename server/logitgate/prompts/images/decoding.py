"""Image files to the upright RGB pixels that a person would see in them."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from logitgate.errors import ImageError
from logitgate.prompts.turns import PlacedImage

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
"""Some of Pillow's others run a program on the file."""
_OTHER_FORMATS = {
    rb"(?s).{4}ftyp(hei|hev|mif1|msf1)": "is a HEIC image. Convert it to JPEG.",
    rb"\s*%PDF": "is a PDF. Send each page as a PNG or JPEG image.",
    rb"(?is).*<(!doctype )?html": "is a web page, and no image.",
    rb"(?s).*<svg": "is an SVG drawing. Render it as a PNG image.",
}
_WHITE_IS_ZERO = 0
_LOW_DETAIL = 512, 512
_MOST_ELONGATED = 200
"""A processor that scales the short side up would turn a thin line into gigabytes."""


def decode_images(files: Mapping[PlacedImage, bytes], max_pixels: int) -> dict[str, Image.Image]:
    """By their fields. All the headers are judged before any pixel is decoded. Blocks."""
    opened, pixels = {}, 0
    for placed, data in files.items():
        image = opened[placed] = _open(data, placed.param)
        if (pixels := pixels + image.width * image.height) > max_pixels:
            raise ImageError(
                placed.param,
                f"is {image.width} by {image.height}, which takes the request's images above the "
                f"limit of {max_pixels:,} pixels (max_image_pixels). Scale it down.",
                code="limit_exceeded",
            )
    return {placed.param: _pixels(image, placed) for placed, image in opened.items()}


def _open(data: bytes, param: str) -> Image.Image:
    with _blaming(param):
        try:
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        except UnidentifiedImageError:
            raise ImageError(param, _what_else(data)) from None
        if image.format == "TIFF" and getattr(image, "is_animated", False):
            raise ImageError(param, "is a TIFF of several pages. Send each as an image.")
    if max(image.size) > _MOST_ELONGATED * min(image.size):
        raise ImageError(param, f"has one side over {_MOST_ELONGATED} times as long as the other.")
    return image


def _what_else(data: bytes) -> str:
    known = (reason for sign, reason in _OTHER_FORMATS.items() if re.match(sign, data[:1024]))
    return next(known, f"is no image in one of the formats {', '.join(_FORMATS)}.")


def _pixels(image: Image.Image, placed: PlacedImage) -> Image.Image:
    with _blaming(placed.param):
        image.load()
        with suppress(Exception):  # a viewer shows a photo whose EXIF is broken, too
            ImageOps.exif_transpose(image, in_place=True)
        image = _on_white(_in_8_bits(image))
    if placed.detail == "low":
        image.thumbnail(_LOW_DETAIL)
    image.info.clear()  # vLLM would take an id in the EXIF for the hash of the pixels
    return image


def _in_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, and heeds no TIFF's depth or polarity above 8 bits."""
    if not image.mode.startswith(("I", "F")):
        return image
    wide, tags = image.convert("F"), getattr(image, "tag_v2", {})
    bits = tags.get(ExifTags.Base.BitsPerSample, [16])[0]
    top = 2**bits - 1 if image.mode.startswith("I;16") else wide.getextrema()[1] or 1
    assert isinstance(top, int | float)
    grey = wide.point(lambda value: value * (255 / top) + 0.5).convert("L")
    is_negative = tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    return ImageOps.invert(grey) if is_negative else grey


def _on_white(image: Image.Image) -> Image.Image:
    """What lies under a transparent pixel is mostly black, as is the text beside it."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    paper, layer = Image.new("RGB", image.size, "white"), image.convert("RGBA")
    paper.paste(layer, mask=layer)
    return paper


@contextmanager
def _blaming(param: str) -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except Image.DecompressionBombError as error:
        reason = "has too many pixels (max_image_pixels). Scale it down."
        raise ImageError(param, reason, code="limit_exceeded") from error
    except Exception as error:  # Pillow's decoders fail on a damaged file in many ways
        raise ImageError(param, f"is damaged or cut short: {error}") from error
