"""The messages of Anthropic's API, and the blocks of their content."""

import hashlib
import json
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from logitgate.api.openai.requests.parts import Readable, Visible, images_of, text_of
from logitgate.api.openai.requests.wire import ByType, WireModel
from logitgate.prompts.turns import PastCall, PlacedImage, Turn

_HOLDS_THOUGHT = "thought1."
"""Begins a signature that has the thinking itself, in the first version of that format."""


def signature_of(thought: str, is_omitted: bool) -> str:
    """The server stores nothing, so thinking that a reply omits comes back in its signature."""
    if is_omitted:
        return _HOLDS_THOUGHT + b64encode(thought.encode()).decode()
    return b64encode(hashlib.sha256(thought.encode()).digest()).decode()


class TextBlock(Readable):
    type: Literal["text"]
    """Marks the block as text."""
    text: str
    """What the model reads. A message's texts are joined with newlines."""


class ImageSource(WireModel):
    type: Literal["base64", "url"]
    """Whether the image is in `data` or at `url`. The server has no stored files."""
    data: str = ""
    """The image's file, in base64. Its bytes tell its format."""
    url: str = ""
    """An HTTP(S) URL on a host that `--allowed-media-domains` lists."""


class ImageBlock(Visible):
    type: Literal["image"]
    """Marks the block as an image, which needs a vision model."""
    source: ImageSource
    """Where the image is."""

    def placed(self, offset: int, param: str) -> PlacedImage:
        source = self.source
        url = source.url if source.type == "url" else f"data:;base64,{source.data}"
        return PlacedImage(offset, url, f"{param}.source")


class DocumentSource(WireModel):
    type: Literal["text", "content"]
    """Whether the document is in `data` or in `content`. PDFs and stored files are refused."""
    data: str = ""
    """The document as plain text."""
    content: str | list[TextBlock] = ""
    """The document as text blocks."""

    @model_validator(mode="before")
    @classmethod
    def _is_text(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("type") in ("base64", "url", "file"):
            raise ValueError("PDFs and files are not supported. Send their text, or images")
        return data


class DocumentBlock(Readable):
    type: Literal["document", "search_result"]
    """Marks a text with a title. It gets no citations: `x-quote` gives offsets instead."""
    source: DocumentSource | str
    """A document's text, or where a search result is from."""
    title: str = ""
    """The model reads it before the text."""
    context: str = ""
    """What else the model is told of the document."""
    content: list[TextBlock] = Field([])
    """A search result's text."""

    @property
    def text(self) -> str:
        source = self.source
        given = source if isinstance(source, str) else source.data or text_of(source.content)
        return "\n".join(filter(None, [self.title, self.context, given, text_of(self.content)]))


class ToolReferenceBlock(Readable):
    type: Literal["tool_reference"]
    """Marks a tool that a search has found. The model sees every tool anyway."""
    text: str = Field(alias="tool_name")
    """The tool's name, which the model reads."""


class ThinkingBlock(WireModel):
    type: Literal["thinking"]
    """Marks earlier thinking. The chat template decides if the model sees it again."""
    thinking: str = ""
    """Its text, unless the reply omitted it."""
    signature: str = ""
    """As the reply had it. It is not checked, so that another server's conversation can go on."""

    @property
    def thought(self) -> str:
        if not self.thinking and self.signature.startswith(_HOLDS_THOUGHT):
            with suppress(ValueError):
                return b64decode(self.signature.removeprefix(_HOLDS_THOUGHT)).decode()
        return self.thinking


class ToolUseBlock(WireModel):
    type: Literal["tool_use"]
    """Marks an earlier call of a tool."""
    id: str
    """What the `tool_use_id` of its result refers to."""
    name: str
    """The tool that was called."""
    input: Any = Field({})
    """The arguments that it was called with."""

    def past(self) -> PastCall:
        return PastCall(self.id, self.name, json.dumps(self.input, ensure_ascii=False))


class UnknownBlock(WireModel):
    type: str = Field(max_length=128)
    """Any other kind of block, such as a server tool's. It is left out, with a warning."""


def _as_blocks(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


_Read = TextBlock | ImageBlock | DocumentBlock | ToolReferenceBlock | UnknownBlock
_Results = list[Annotated[_Read, ByType()]]


class ToolResultBlock(WireModel):
    type: Literal["tool_result"]
    """Marks what a tool returned."""
    tool_use_id: str
    """The `id` of the call whose result this is."""
    content: Annotated[_Results, BeforeValidator(_as_blocks, str | _Results)] = Field([])
    """The result, as a string or as blocks."""
    is_error: bool = False
    """Whether the call failed. The model then reads `Error:` before the result."""
    status: str = ""
    """`failed` is the same as `is_error`."""

    def turn(self, param: str) -> Turn:
        images = images_of(self.content, "tool", f"{param}.content")
        turn = Turn("tool", text_of(self.content), call_id=self.tool_use_id, images=images)
        has_failed = self.is_error or self.status == "failed"
        return Turn("tool", "Error:").followed_by(turn) if has_failed else turn


Block = Annotated[
    _Read | ThinkingBlock | ToolUseBlock | ToolResultBlock, ByType(lambda _: UnknownBlock)
]


class Message(WireModel):
    role: Literal["system", "user", "assistant"]
    """Who speaks. A `system` message stays in its place."""
    content: Annotated[list[Block], BeforeValidator(_as_blocks, str | list[Block])]
    """What was said, as a string or as blocks."""

    @model_validator(mode="after")
    def _blocks_suit_the_role(self) -> "Message":
        for block in self.content:
            role = {"tool_result": "user", "tool_use": "assistant", "thinking": "assistant"}
            if role.get(block.type, self.role) != self.role:
                raise ValueError(f"a {block.type} block needs the role {role[block.type]}")
        return self

    def turns(self, param: str) -> Iterator[Turn]:
        """Each result is a turn of its own, before what the user adds."""
        results = [(i, b) for i, b in enumerate(self.content) if isinstance(b, ToolResultBlock)]
        yield from (block.turn(f"{param}.content[{index}]") for index, block in results)
        thought = "\n".join(b.thought for b in self.content if isinstance(b, ThinkingBlock))
        calls = tuple(block.past() for block in self.content if isinstance(block, ToolUseBlock))
        text, images = text_of(self.content), images_of(self.content, self.role, f"{param}.content")
        if text or images or not results:
            yield Turn(self.role, text, reasoning=thought or None, calls=calls, images=images)

    def blocks(self) -> Iterator[Block]:
        """With those within results."""
        for block in self.content:
            yield from block.content if isinstance(block, ToolResultBlock) else [block]
