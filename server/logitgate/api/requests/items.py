"""The items of a conversation, as Responses and decisions take them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from logitgate.api.requests.parts import ItemPart, ItemText, images_of, text_of
from logitgate.api.requests.tools import full_name
from logitgate.api.requests.wire import WireModel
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
Input = Annotated[
    list[Item],
    Field(min_length=1),
    BeforeValidator(
        lambda value: [{"role": "user", "content": value}] if isinstance(value, str) else value,
        json_schema_input_type=str | list[Item],
    ),
]


def turns_of(items: Sequence[Item], instructions: str | None = None) -> tuple[Turn, ...]:
    turns = [Turn("system", instructions)] if instructions else []
    for turn in (item.turn(f"input[{index}]") for index, item in enumerate(items)):
        if turns and turns[-1].role == turn.role and turn.role in ("assistant", "system"):
            turn = _merged(turns.pop(), turn)
        turns.append(turn)
    return tuple(turns)


def _merged(first: Turn, second: Turn) -> Turn:
    """One turn is several items here, and one message to a chat template."""
    return replace(
        first,
        content="\n\n".join(filter(None, [first.content, second.content])),
        reasoning=first.reasoning or second.reasoning,
        calls=first.calls + second.calls,
    )
