"""The body of POST /v1/responses. It is stateless: the caller replays earlier turns' items."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from logitgate.api.openai.requests.constraints import Catalogue, NamedSchema
from logitgate.api.openai.requests.conversation import ConversationRequest
from logitgate.api.openai.requests.generation import TokenLimit
from logitgate.api.openai.requests.items import CallOutputItem, Input, Item, MessageItem, turns_of
from logitgate.api.openai.requests.parts import Parts
from logitgate.api.openai.requests.tools import (
    MAX_TOOLS,
    FlatTool,
    Namespace,
    Offer,
    full_name,
    placed,
)
from logitgate.api.openai.requests.wire import ClosedModel
from logitgate.core.generation import JsonStyle
from logitgate.prompts.composition import Content
from logitgate.prompts.conversation import Verbosity
from logitgate.prompts.turns import Turn


class PlainFormat(ClosedModel):
    type: Literal["text", "json_object"] = "text"
    """`text` sets no constraint, and `json_object` allows any JSON object."""


class SchemaFormat(NamedSchema):
    type: Literal["json_schema"]
    """Asks for JSON that meets `schema`."""


class TextOptions(ClosedModel):
    format: Annotated[PlainFormat | SchemaFormat, Field(discriminator="type")] = PlainFormat()
    """Whether the answer is free text, any JSON object, or JSON that meets a schema."""
    verbosity: Verbosity | None = None
    """`low` or `high` asks the model for a shorter or longer answer, in the system message."""


Includable = Literal[
    "code_interpreter_call.outputs",
    "computer_call_output.output.image_url",
    "file_search_call.results",
    "message.input_image.image_url",
    "reasoning.encrypted_content",
    "web_search_call.action.sources",
    "web_search_call.results",
]


class ResponsesRequest(ConversationRequest):
    """A conversation to answer. Nothing is stored, so send the whole history each time."""

    CAN_PREWARM = True

    input: Input
    """A user's text, or a conversation's messages, reasoning, tool calls and their outputs."""
    instructions: str | None = None
    """A system message, which goes before `input`."""
    max_output_tokens: TokenLimit | None = None
    """The most tokens for thinking and answer together, or -1 for all that fit. The default is
    `max_tokens`, or else the server's `default_max_tokens`."""
    text: TextOptions = TextOptions()
    """The answer's format, such as a JSON Schema, and its verbosity."""
    tools: list[FlatTool] = Field([], max_length=MAX_TOOLS)
    """The tools that the model may call. A call's name and arguments are always enforced."""
    include: list[Includable] = Field([])
    """Has no effect: reasoning is always plain text, and no built-in tool ever runs."""
    truncation: Literal["auto", "disabled"] = "disabled"
    """`auto` drops the earliest exchanges of a conversation that overflows the context."""
    metadata: dict[str, str] = Field({})
    """Your own labels, which the response repeats. They have no other effect."""
    n: Literal[1] = 1
    """Must be 1, since a response has one answer."""
    trace: Literal[False] = False
    """Must be false: only chat and completions have traces."""

    def budget(self) -> tuple[str, int | None]:
        if self.max_output_tokens is None and self.max_tokens is not None:
            return super().budget()
        return "max_output_tokens", self.max_output_tokens

    def turns(self) -> tuple[Turn, ...]:
        return turns_of(self.input, self.instructions)

    def message_parts(self) -> list[tuple[str, Parts]]:
        return list(map(_role_and_content, self.input))

    def asked_verbosity(self) -> Verbosity:
        return self.text.verbosity or self.verbosity

    def offer(self) -> Offer:
        return Offer(placed(self.tools, "tools"), self.tool_choice, self.parallel_tool_calls)

    def namespaced(self) -> dict[str, dict[str, str]]:
        """The two names of each tool in a namespace, by its full name."""
        return {
            full_name(group.name, tool.name): {"namespace": group.name, "name": tool.name}
            for group in self.tools
            if isinstance(group, Namespace)
            for tool in group.tools
        }

    def drops_turns(self) -> bool:
        return self.truncation == "auto"

    def _all_contents(self, style: JsonStyle, named: Catalogue) -> Iterator[Content]:
        if isinstance(self.text.format, SchemaFormat):
            yield self.text.format.content("text.format", style)
        elif self.text.format.type == "json_object":
            yield NamedSchema().content("text.format", style)
        yield from super()._all_contents(style, named)


def _role_and_content(item: Item) -> tuple[str, Parts]:
    if isinstance(item, MessageItem):
        return item.role, item.content
    return ("tool", item.output) if isinstance(item, CallOutputItem) else ("", "")
