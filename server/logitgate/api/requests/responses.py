"""The body of POST /v1/responses. It is stateless: the caller replays earlier turns' items."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Discriminator, Field, Tag, field_validator

from logitgate.api.requests.constraints import Catalogue, NamedSchema
from logitgate.api.requests.conversation import ConversationRequest
from logitgate.api.requests.tools import MAX_TOOLS, FlatTool
from logitgate.api.requests.wire import ClosedModel, WireModel
from logitgate.composing.composition import Content
from logitgate.json_style import JsonStyle
from logitgate.prompts.conversation import Verbosity
from logitgate.prompts.history import PastCall, Turn

_STATELESS = "This server stores nothing: send the earlier items in input."


class ItemText(WireModel):
    type: Literal["input_text", "output_text", "reasoning_text", "summary_text", "text"]
    text: str


def _joined(content: str | list[ItemText]) -> str:
    return content if isinstance(content, str) else "\n".join(part.text for part in content)


class MessageItem(WireModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[ItemText] = ""
    tool_calls: list[Any] = Field([], max_length=0)
    """Earlier calls are items of their own."""

    def turn(self) -> Turn:
        return Turn("system" if self.role == "developer" else self.role, _joined(self.content))


class ReasoningItem(WireModel):
    content: list[ItemText] = Field([])

    def turn(self) -> Turn:
        return Turn("assistant", reasoning=_joined(self.content))


class FunctionCallItem(WireModel):
    call_id: str
    name: str
    arguments: str

    def turn(self) -> Turn:
        return Turn("assistant", calls=(PastCall(self.call_id, self.name, self.arguments),))


class CustomCallItem(WireModel):
    call_id: str
    name: str
    input: str

    def turn(self) -> Turn:
        return Turn("assistant", calls=(PastCall.custom(self.call_id, self.name, self.input),))


class CallOutputItem(WireModel):
    call_id: str
    output: str | list[ItemText]

    def turn(self) -> Turn:
        return Turn("tool", _joined(self.output), call_id=self.call_id)


def _item_type(item: Any) -> str:
    return str(item.get("type") or "message") if isinstance(item, dict) else "message"


Item = Annotated[
    Annotated[MessageItem, Tag("message")]
    | Annotated[ReasoningItem, Tag("reasoning")]
    | Annotated[FunctionCallItem, Tag("function_call")]
    | Annotated[CustomCallItem, Tag("custom_tool_call")]
    | Annotated[CallOutputItem, Tag("function_call_output")]
    | Annotated[CallOutputItem, Tag("custom_tool_call_output")],
    Discriminator(_item_type),
]


class PlainFormat(ClosedModel):
    type: Literal["text", "json_object"] = "text"


class SchemaFormat(NamedSchema):
    type: Literal["json_schema"]


class TextOptions(ClosedModel):
    format: Annotated[PlainFormat | SchemaFormat, Field(discriminator="type")] = PlainFormat()
    verbosity: Verbosity | None = None


class ResponsesRequest(ConversationRequest):
    # `max_tool_calls` counts only built-in tools.
    INERT: ClassVar[set[str]] = ConversationRequest.INERT | {"max_tool_calls"}
    NEUTRAL: ClassVar[dict[str, list[Any]]] = {
        "background": [False],
        "top_logprobs": [0],
        "truncation": ["disabled"],
    }
    ADVICE: ClassVar[dict[str, str]] = dict.fromkeys(
        ["background", "conversation", "previous_response_id", "prompt"], _STATELESS
    )

    input: list[Item] = Field(min_length=1)
    """Text, or the items of a conversation."""
    instructions: str | None = None
    max_output_tokens: int | None = Field(None, ge=1)
    text: TextOptions = TextOptions()
    tools: list[FlatTool] = Field([], max_length=MAX_TOOLS)
    include: list[Literal["reasoning.encrypted_content"]] = Field([])
    """Has no effect: reasoning is returned, and can be replayed, as plain text."""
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
        for turn in (item.turn() for item in self.input):
            if turns and turns[-1].role == turn.role and turn.role in ("assistant", "system"):
                turn = _merged(turns.pop(), turn)
            turns.append(turn)
        return tuple(turns)

    def asked_verbosity(self) -> Verbosity:
        return self.text.verbosity or self.verbosity

    def echo(self) -> dict[str, Any]:
        """The fields that a response repeats."""
        names = {"instructions", "max_output_tokens", "parallel_tool_calls", "temperature"}
        names |= {"metadata", "text", "tool_choice", "tools", "top_p"}
        fields = self.model_dump(include=names, by_alias=True, exclude_none=True)
        for tool in fields["tools"]:
            tool.get("format", {}).update(tool.get("format", {}).pop("grammar", {}))
        return fields

    def _all_contents(self, style: JsonStyle, named: Catalogue) -> Iterator[Content]:
        if isinstance(self.text.format, SchemaFormat):
            yield self.text.format.content("text.format", style)
        elif self.text.format.type == "json_object":
            yield NamedSchema().content("text.format", style)
        yield from super()._all_contents(style, named)


def _merged(first: Turn, second: Turn) -> Turn:
    """One turn is several items here, and one message to a chat template."""
    return replace(
        first,
        content="\n\n".join(filter(None, [first.content, second.content])),
        reasoning=first.reasoning or second.reasoning,
        calls=first.calls + second.calls,
    )
