"""The body of POST /v1/messages, with its messages and the blocks of their content."""

import hashlib
import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AliasChoices, BeforeValidator, Field, model_validator

from logitgate.api.openai.requests import other_fields
from logitgate.api.openai.requests.constraints import Catalogue
from logitgate.api.openai.requests.conversation import ConversationRequest, ThinkingSwitch
from logitgate.api.openai.requests.parts import Parts, Readable, Visible, images_of, text_of
from logitgate.api.openai.requests.responses import SchemaFormat
from logitgate.api.openai.requests.tools import (
    MAX_TOOLS,
    BuiltIn,
    Function,
    NamedTool,
    Offer,
    placed,
)
from logitgate.api.openai.requests.wire import Body, ByType, StopStrings, WireModel
from logitgate.core.generation import JsonStyle
from logitgate.core.parts import as_json
from logitgate.prompts.composition import Content
from logitgate.prompts.reasoning import Effort, ThinkingBudget
from logitgate.prompts.tools import Tool
from logitgate.prompts.turns import PastCall, PlacedImage, Turn

_ATTRIBUTION = re.compile(r"\Ax-anthropic-billing-header:[^\n]*\n*")
"""Claude Code's first line. It differs between requests, and would defeat the prefix cache."""
_MOST_WARNINGS = 32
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


class _Lenient(Body):
    """Agents' fields grow with each release, so an unknown one gets only a warning."""

    def _objection(self, name: str, value: Any) -> str | None:
        return super()._objection(name, value) if self._knows(name) else None

    def _knows(self, name: str) -> bool:
        return name in self.NO_EFFECT or name in self.REFUSED or name in self.honoured()

    def unknown(self) -> list[str]:
        return [self.PLACE + name[:80] for name in self.model_extra or () if not self._knows(name)]


class ThinkingConfig(_Lenient, ThinkingSwitch):
    type: str = "adaptive"  # type: ignore[assignment]
    """`enabled` makes the model think, and `disabled` stops it. With any other, such as `adaptive`,
    a model thinks if it was made to."""
    display: str | None = None
    """With `omitted`, a thinking block has only its signature. Otherwise it has the whole text."""

    @property
    def switch(self) -> bool | None:
        return self.type != "disabled"


class OutputConfig(_Lenient):
    PLACE = "output_config."

    format: SchemaFormat | None = None
    """The JSON Schema that the answer must meet."""
    effort: Effort | None = None
    """The share of the token limit that thinking may take, if the model thinks."""


class ClientTool(Function):
    parameters: Any = Field(alias="input_schema")
    """The JSON Schema of the object of arguments."""
    input_examples: list[Any] = Field([])
    """Examples of arguments, which the model sees after the description."""

    def tool(self, param: str, style: JsonStyle) -> Tool:
        examples = (f"Example: {json.dumps(e, ensure_ascii=False)}" for e in self.input_examples)
        description = "\n".join(filter(None, [self.description, *examples]))
        return Tool.function(
            self.name, description, self.parameters, f"{param}.input_schema", style
        )


AnyTool = Annotated[
    ClientTool | BuiltIn, ByType(lambda kind: ClientTool if kind in (None, "custom") else BuiltIn)
]


class ToolChoice(WireModel):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    """Whether the model may call tools (`auto`), must call `any` or one `tool`, or sees `none`."""
    name: str = ""
    """With the type `tool`, the one to call."""
    disable_parallel_tool_use: bool = False
    """Whether an answer has at most one call."""


class MessagesRequest(_Lenient, ConversationRequest):
    """A conversation to answer, in Anthropic's form. An unknown field gets a warning."""

    NO_EFFECT = other_fields.NO_EFFECT | {"diagnostics", "inference_geo", "speed"}
    REFUSED: ClassVar = {
        "thread": other_fields.Unsupported((), "This server stores nothing: send all messages.")
    }

    messages: list[Message] = Field(min_length=1)
    """The conversation so far. The reply continues a last message from the assistant."""
    system: str | list[TextBlock] = ""
    """A system message, which goes before `messages`."""
    stop: StopStrings = Field([], validation_alias=AliasChoices("stop_sequences", "stop"))
    """Up to 32 strings at which the answer ends. Under a constraint, it must be complete there."""
    tools: list[AnyTool] = Field([], max_length=MAX_TOOLS)
    """The tools that the model may call. A call's name and arguments are always enforced."""
    tool_choice: ToolChoice = ToolChoice()  # type: ignore[assignment]
    """Whether the model must call a tool, and which."""
    thinking: ThinkingConfig | None = None
    """Whether the model thinks before it answers. By default it does not."""
    output_config: OutputConfig = OutputConfig()
    """The answer's format, and the effort for thinking."""
    output_format: SchemaFormat | None = None
    """The older name for `output_config.format`."""
    n: Literal[1] = 1
    """Must be 1, since a message is one answer."""
    trace: Literal[False] = False
    """Must be false: only chat and completions have traces."""

    def turns(self) -> tuple[Turn, ...]:
        blocks = [self.system] if isinstance(self.system, str) else [b.text for b in self.system]
        system = "\n\n".join(filter(None, (_ATTRIBUTION.sub("", text) for text in blocks)))
        turns = (t for i, each in enumerate(self.messages) for t in each.turns(f"messages[{i}]"))
        return *([Turn("system", system)] if system else []), *turns

    def message_parts(self) -> list[tuple[str, Parts]]:
        def role(message: Message) -> str:
            is_result = any(block.type == "tool_result" for block in message.content)
            return "tool" if is_result else message.role

        return [(role(message), list(message.blocks())) for message in self.messages]

    def offer(self) -> Offer:
        asked, choices = self.tool_choice, dict[str, Any](any="required")
        choices["tool"] = NamedTool(type="function", name=asked.name)
        parallel = self.parallel_tool_calls and not asked.disable_parallel_tool_use
        return Offer(placed(self.tools, "tools"), choices.get(asked.type, asked.type), parallel)

    def continues(self, turns: tuple[Turn, ...], content: Content) -> bool:
        can = len(turns) > 1 and turns[-1].role == "assistant" and not turns[-1].calls
        return can and not self.tools and as_json(content.source) is None

    def variables(self) -> dict[str, Any]:
        """Programs for this API expect the first block to be text, unless they have asked."""
        return {"enable_thinking": bool(super().thinking_budget().is_wanted)} | super().variables()

    def thinking_budget(self) -> ThinkingBudget:
        budget = super().thinking_budget()
        if budget.effort or budget.tokens == 0:
            return budget
        effort = self.output_config.effort
        param = "output_config.effort" if effort and not budget.tokens else budget.param
        return replace(budget, effort=effort, param=param, is_optional=not budget.tokens)

    def unused(self) -> list[str]:
        bodies = filter(None, [self, self.output_config, self.thinking])
        names = [name for body in bodies for name in body.unknown()]
        blocks = (block for message in self.messages for block in message.blocks())
        names += [f"A block of the type {b.type}" for b in blocks if isinstance(b, UnknownBlock)]
        listed = list(dict.fromkeys(names))[:_MOST_WARNINGS]
        return [f"{name} is not supported, and is left out." for name in listed]

    def _all_contents(self, style: JsonStyle, named: Catalogue) -> Iterator[Content]:
        if self.output_config.format:
            yield self.output_config.format.content("output_config.format", style)
        if self.output_format:
            yield self.output_format.content("output_format", style)
        yield from super()._all_contents(style, named)
