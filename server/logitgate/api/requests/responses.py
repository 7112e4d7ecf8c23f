"""The body of POST /v1/responses. It is stateless: the caller replays earlier turns' items."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator

from logitgate.api.requests.constraints import Catalogue, NamedSchema
from logitgate.api.requests.conversation import ConversationRequest
from logitgate.api.requests.generation import TokenLimit
from logitgate.api.requests.parts import ItemPart, ItemText, holds_images, images_of, text_of
from logitgate.api.requests.tools import MAX_TOOLS, FlatTool, Namespace, Offer, full_name, placed
from logitgate.api.requests.wire import ClosedModel, WireModel
from logitgate.composing.composition import Content
from logitgate.json_style import JsonStyle
from logitgate.prompts.conversation import Verbosity
from logitgate.prompts.turns import PastCall, Turn


class MessageItem(WireModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[ItemPart] = ""
    tool_calls: list[Any] = Field([], max_length=0)
    """Earlier calls are items of their own."""

    def turn(self, param: str) -> Turn:
        return Turn(
            role="system" if self.role == "developer" else self.role,
            content=text_of(self.content),
            images=images_of(self.content, self.role, f"{param}.content"),
        )


class ReasoningItem(WireModel):
    content: list[ItemText] = Field([])

    def turn(self, param: str) -> Turn:
        return Turn("assistant", reasoning=text_of(self.content))


class FunctionCallItem(WireModel):
    call_id: str
    name: str
    namespace: str | None = None
    arguments: str

    def turn(self, param: str) -> Turn:
        name = full_name(self.namespace, self.name)
        return Turn("assistant", calls=(PastCall(self.call_id, name, self.arguments),))


class CustomCallItem(WireModel):
    call_id: str
    name: str
    namespace: str | None = None
    input: str

    def turn(self, param: str) -> Turn:
        name = full_name(self.namespace, self.name)
        return Turn("assistant", calls=(PastCall.custom(self.call_id, name, self.input),))


class CallOutputItem(WireModel):
    call_id: str
    output: str | list[ItemPart]

    def turn(self, param: str) -> Turn:
        images = images_of(self.output, "tool", f"{param}.output")
        return Turn("tool", text_of(self.output), call_id=self.call_id, images=images)


def _item_type(item: Any) -> str:
    return str(item.get("type") or "message") if isinstance(item, dict) else "message"


def _no_reference(item: Any) -> Any:
    if isinstance(item, dict) and (item.get("type") == "item_reference" or item.keys() == {"id"}):
        raise ValueError(
            "an item_reference points to a stored item, and this server stores nothing. Send the "
            "item itself. In the AI SDK, set store: false under providerOptions.openai"
        )
    return item


Item = Annotated[
    Annotated[MessageItem, Tag("message")]
    | Annotated[ReasoningItem, Tag("reasoning")]
    | Annotated[FunctionCallItem, Tag("function_call")]
    | Annotated[CustomCallItem, Tag("custom_tool_call")]
    | Annotated[CallOutputItem, Tag("function_call_output")]
    | Annotated[CallOutputItem, Tag("custom_tool_call_output")],
    Discriminator(
        _item_type,
        custom_error_type="item_type",
        custom_error_message="an item must be a message, reasoning, or a function's or a custom "
        "tool's call or output",
    ),
    BeforeValidator(_no_reference),
]


class PlainFormat(ClosedModel):
    type: Literal["text", "json_object"] = "text"


class SchemaFormat(NamedSchema):
    type: Literal["json_schema"]


class TextOptions(ClosedModel):
    format: Annotated[PlainFormat | SchemaFormat, Field(discriminator="type")] = PlainFormat()
    verbosity: Verbosity | None = None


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
    input: list[Item] = Field(min_length=1)
    """Text, or the items of a conversation."""
    instructions: str | None = None
    max_output_tokens: TokenLimit | None = None
    text: TextOptions = TextOptions()
    tools: list[FlatTool] = Field([], max_length=MAX_TOOLS)
    include: list[Includable] = Field([])
    """Has no effect: reasoning is plain text, and the rest is about what is never there."""
    truncation: Literal["auto", "disabled"] = "disabled"
    """`auto` drops the earliest exchanges of a conversation that overflows the context."""
    metadata: dict[str, str] = Field({})
    n: Literal[1] = 1
    trace: Literal[False] = False

    @field_validator("input", mode="before", json_schema_input_type=str | list[Item])
    @classmethod
    def _one_message(cls, value: Any) -> Any:
        return [{"role": "user", "content": value}] if isinstance(value, str) else value

    def budget(self) -> tuple[str, int | None]:
        if self.max_output_tokens is None and self.max_tokens is not None:
            return super().budget()
        return "max_output_tokens", self.max_output_tokens

    def turns(self) -> tuple[Turn, ...]:
        turns = [Turn("system", self.instructions)] if self.instructions else []
        for turn in (item.turn(f"input[{index}]") for index, item in enumerate(self.input)):
            if turns and turns[-1].role == turn.role and turn.role in ("assistant", "system"):
                turn = _merged(turns.pop(), turn)
            turns.append(turn)
        return tuple(turns)

    def texts(self) -> list[tuple[str, str]]:
        return list(map(_role_and_text, self.input))

    @property
    def has_images(self) -> bool:
        contents = [item.content for item in self.input if isinstance(item, MessageItem)]
        contents += [item.output for item in self.input if isinstance(item, CallOutputItem)]
        return any(map(holds_images, contents))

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


def _role_and_text(item: Item) -> tuple[str, str]:
    if isinstance(item, MessageItem):
        return item.role, text_of(item.content)
    return ("tool", text_of(item.output)) if isinstance(item, CallOutputItem) else ("", "")


def _merged(first: Turn, second: Turn) -> Turn:
    """One turn is several items here, and one message to a chat template."""
    return replace(
        first,
        content="\n\n".join(filter(None, [first.content, second.content])),
        reasoning=first.reasoning or second.reasoning,
        calls=first.calls + second.calls,
    )
