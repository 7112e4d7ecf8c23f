"""The parts of a message's content, in chat's form and in that of Responses."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AliasChoices, Field, field_validator, model_validator

from logitgate.api.openai.requests.other_fields import IMAGE_TUNING
from logitgate.api.openai.requests.wire import ByType, WireModel
from logitgate.errors import ImageError
from logitgate.prompts.turns import Detail, PlacedImage

_ATTACHMENTS = ("audio", "file", "video")


class Readable(WireModel):
    """A part that the model reads. Its `text` is a field or a property."""

    if TYPE_CHECKING:

        @property
        def text(self) -> str: ...


class Visible(WireModel):
    def placed(self, offset: int, param: str) -> PlacedImage:
        raise NotImplementedError


class _Image(WireModel):
    detail: Detail = "auto"
    """`low` scales the image down to fit 512 by 512 pixels. Other values have no effect."""

    @model_validator(mode="before")
    @classmethod
    def _nothing_is_dropped(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for name in (*IMAGE_TUNING, "file_id"):
                if data.get(name):
                    raise ValueError(f"{name} is not supported. Send the image as it is to be seen")
        return data


class TextPart(Readable):
    type: Literal["text", "refusal"]
    """`refusal` is read as `text`. Audio, video and files are refused."""
    text: str = Field(validation_alias=AliasChoices("text", "refusal"))
    """What the model reads. A message's text parts are joined with newlines."""

    @field_validator("type", mode="before")
    @classmethod
    def _known(cls, value: Any) -> Any:
        return _no_attachment(value, "text or image_url")


class ThinkingPart(Readable):
    type: Literal["thinking"]
    """Marks the part as earlier thinking, as Mistral's and Anthropic's APIs have it."""
    thinking: str | list[TextPart]
    """An assistant's is read as `reasoning_content`, and any other role's as text."""

    @property
    def text(self) -> str:
        return text_of(self.thinking)


class ImageUrl(_Image):
    url: str
    """A data URL, or an HTTP(S) URL on a host that `--allowed-media-domains` lists."""


class ImagePart(_Image, Visible):
    type: Literal["image_url"]
    """Marks the part as an image, which needs a vision model and a user or tool message."""
    image_url: ImageUrl
    """Where the image is, as an object or as the bare URL."""

    @field_validator("image_url", mode="before", json_schema_input_type=str | ImageUrl)
    @classmethod
    def _bare_url(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value

    def placed(self, offset: int, param: str) -> PlacedImage:
        detail = self.detail if self.image_url.detail == "auto" else self.image_url.detail
        return PlacedImage(offset, self.image_url.url, f"{param}.image_url.url", detail)


class ItemText(Readable):
    type: Literal["input_text", "output_text", "reasoning_text", "summary_text", "text", "refusal"]
    """All of these are read as plain text. Audio, video and files are refused."""
    text: str = Field(validation_alias=AliasChoices("text", "refusal"))
    """What the model reads. An item's text parts are joined with newlines."""

    @field_validator("type", mode="before")
    @classmethod
    def _known(cls, value: Any) -> Any:
        return _no_attachment(value, "input_text or input_image")


class ItemJson(Readable):
    type: Literal["input_json"]
    """Marks the part as structured data."""
    data: dict[str, Any] | list[dict[str, Any]]
    """An object or a list of objects, which the model reads as JSON text."""

    @property
    def text(self) -> str:
        return json.dumps(self.data, ensure_ascii=False)


class ItemImage(_Image, Visible):
    type: Literal["input_image"]
    """Marks the part as an image, which needs a vision model and a user or tool message."""
    image_url: str
    """A data URL, or an HTTP(S) URL on a host that `--allowed-media-domains` lists."""

    def placed(self, offset: int, param: str) -> PlacedImage:
        return PlacedImage(offset, self.image_url, f"{param}.image_url", self.detail)


def _no_attachment(kind: Any, supported: str) -> Any:
    if isinstance(kind, str) and any(word in kind for word in _ATTACHMENTS):
        raise ValueError(f"audio, video and files are not supported. A part must be {supported}")
    return kind


ChatPart = Annotated[
    TextPart | ThinkingPart | ImagePart,
    ByType(lambda kind: ImagePart if "image" in str(kind) else TextPart),
]
ItemPart = Annotated[
    ItemText | ItemJson | ItemImage,
    ByType(lambda kind: ItemImage if "image" in str(kind) else ItemText),
]
Parts = str | Sequence[WireModel]


def text_of(content: Parts) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.text for part in content if isinstance(part, Readable))


def images_of(content: Parts, role: str, param: str) -> tuple[PlacedImage, ...]:
    """`param` is the content's field. Each image follows the text of the parts before it."""
    images, end = [], -1
    for index, part in enumerate(() if isinstance(content, str) else content):
        if isinstance(part, Readable):
            end += len(part.text) + 1
        elif isinstance(part, Visible):
            images.append(part.placed(max(end, 0), f"{param}[{index}]"))
    if images and role not in ("user", "tool", "function"):
        reason = f"is in a message of the role {role}. Only a user or a tool can show an image."
        raise ImageError(images[0].param, reason)
    return tuple(images)
