import base64
import struct
from urllib.parse import quote_from_bytes

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from logitgate.errors import ImageError
from logitgate.prompts.images.decoding import decode_images
from logitgate.prompts.images.loader import read_data_url
from logitgate.prompts.turns import PlacedImage
from tests.server.pictures import plain, saved

GREY = 96


def decode(data, max_pixels=10_000):
    return decode_images({PlacedImage(0, "", "field"): data}, max_pixels)["field"]


def page():
    """White, with a grey corner at the top left."""
    image = plain("white", (48, 32))
    image.paste((GREY,) * 3, (0, 0, 16, 16))
    return image


def as_a_phone_saves_it():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(page().transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)


def on_transparent_black(mode):
    image = Image.new("RGBA", (48, 32))
    image.paste((GREY, GREY, GREY, 255), (0, 0, 16, 16))
    return image.convert(mode)


def in_bits(dtype, white):
    return Image.fromarray((np.asarray(page().convert("L")) / 255 * white).astype(dtype))


def white_is_zero(image, **options):
    tags = {ExifTags.Base.PhotometricInterpretation: 0} | options.pop("tags", {})
    return saved(image, "TIFF", tiffinfo=tags, **options)


def in_12_bits():
    """Pillow cannot write these, so the header of a 16-bit file is changed."""
    bits = "".join(f"{value:012b}" for value in np.asarray(in_bits("<u2", 0xFFF)).flat)
    packed = int(bits, 2).to_bytes(len(bits) // 8).ljust(48 * 32 * 2, b"\0")
    file = saved(Image.frombytes("I;16", (48, 32), packed), "TIFF")
    depths = (struct.pack("<HHII", ExifTags.Base.BitsPerSample, 3, 1, each) for each in (16, 12))
    return file.replace(*depths)


NEGATIVE = Image.fromarray(0xFFFF - np.asarray(in_bits("<u2", 0xFFFF)))
FILES = {
    **{name: saved(page(), name) for name in ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")},
    "rotated": as_a_phone_saves_it(),
    "broken EXIF": saved(page(), "JPEG", exif=b"Exif\0\0nonsense"),
    "with a depth map": saved(page(), "MPO", save_all=True, append_images=[plain()]),
    "animated": saved(page(), "GIF", save_all=True, append_images=[plain(size=(48, 32))]),
    "RGBA": saved(on_transparent_black("RGBA")),
    "LA": saved(on_transparent_black("LA")),
    "transparent palette": saved(on_transparent_black("P")),
    "transparent GIF": saved(on_transparent_black("RGBA"), "GIF"),
    "CMYK": saved(page().convert("CMYK"), "JPEG"),
    "grey": saved(page().convert("L")),
    "16 bits": saved(in_bits("<u2", 0xFFFF)),
    "16 bits, big-endian": saved(in_bits(">u2", 0xFFFF), "TIFF"),
    "12 bits": in_12_bits(),
    "white is zero": white_is_zero(page().convert("L")),
    "white is zero, 16 bits": white_is_zero(NEGATIVE),
    "white is zero, 16 bits, compressed": white_is_zero(NEGATIVE, compression="tiff_lzw"),
    "white is zero, 16 bits, rotated": white_is_zero(
        NEGATIVE.transpose(Image.Transpose.ROTATE_180), tags={ExifTags.Base.Orientation: 3}
    ),
    "floats": saved(in_bits("f4", 1), "TIFF"),
}


@pytest.mark.parametrize("name", FILES)
def test_the_model_sees_what_a_viewer_shows(name):
    image = decode(FILES[name])
    assert (image.mode, image.size) == ("RGB", (48, 32)) and not image.getexif()
    assert np.abs(np.asarray(image, int) - np.asarray(page())).mean() < 2


def test_white_can_be_zero_in_floats_too():
    image = decode(white_is_zero(Image.fromarray(np.array([[0, 0.25, 1]], "f4"))))
    assert np.asarray(image)[0, :, 0].tolist() == [255, 191, 0]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic", "HEIC"),
        (saved(page(), "PDF"), "PDF"),
        (b'<?xml version="1.0"?>\n<svg xmlns="x"/>', "SVG"),
        (b"<!DOCTYPE html><svg/>", "web page"),
        (saved(page(), "EPS"), "PNG, JPEG"),
        (b"", "PNG, JPEG"),
        (FILES["JPEG"][:-20], "cut short"),
        (saved(page(), "TIFF", save_all=True, append_images=[page()]), "several pages"),
        (saved(plain(size=(1, 201))), "200 times"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_seen_is_named(data, words):
    with pytest.raises(ImageError, match=f"^field .*{words}"):
        decode(data)


@pytest.mark.parametrize("side", [101, 20_000])
def test_the_header_alone_shows_too_many_pixels(side):
    header = bytearray(saved(plain(), "BMP")[:54])
    header[18:26] = side.to_bytes(4, "little") * 2
    with pytest.raises(ImageError, match="max_image_pixels"):
        decode(bytes(header))


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(sorted(FILES)), st.integers(0, 400), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_is_decoded_or_refused(name, place, damage):
    data = FILES[name]
    try:
        assert decode(data[:place] + damage + data[place + len(damage) :]).mode == "RGB"
    except ImageError as error:
        assert error.param == "field"


SPELLINGS = [
    lambda data: "image/png;base64," + base64.b64encode(data).decode(),
    lambda data: "image/jpg;charset=utf-8;BASE64, " + base64.encodebytes(data).decode(),
    lambda data: ";base64," + base64.encodebytes(data).decode().replace("\n", "\r\n"),
    lambda data: ";base64," + base64.urlsafe_b64encode(data).decode().rstrip("="),
    lambda data: ";base64," + quote_from_bytes(base64.b64encode(data), safe=""),
    lambda data: "image/png," + quote_from_bytes(data),
]


@given(st.binary(max_size=200), st.sampled_from(SPELLINGS))
def test_every_spelling_of_a_data_url_gives_its_bytes(data, spell):
    assert read_data_url(f"data:{spell(data)}", "field") == data


@given(st.text("Aa9+/=!é.", max_size=9))
def test_no_character_of_base64_is_skipped(text):
    try:
        data = read_data_url(f"data:;base64,{text}", "field")
    except ImageError:
        assert {*text.rstrip("=")} & {*"=!é."} or len(text.rstrip("=")) % 4 == 1
    else:
        assert len(data) == len(text.rstrip("=")) * 3 // 4 and not {*text} & {*"!é."}
