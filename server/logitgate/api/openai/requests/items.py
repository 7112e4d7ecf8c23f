"""The items of a conversation, as Responses and decisions take them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from logitgate.api.openai.requests.parts import ItemPart, ItemText, images_of, text_of
from logitgate.api.openai.requests.tools import full_name
from logitgate.api.openai.requests.wire import WireModel
from logitgate.prompts.turns import PastCall, Turn


class MessageItem(WireModel):
    """A message. Its `type` is `message`, or left out."""

    role: Literal["system", "developer", "user", "assistant"]
    """Who speaks. `developer` is read as `system`."""
    content: str | list[ItemPart] = ""
    """What was said, as a string or as a list of text, JSON and image parts."""
    tool_calls: list[Any] = Field([], max_length=0)
    """Must be empty: send earlier calls as items of their own."""

    def turn(self, param: str) -> Turn:
        return Turn(
            role="system" if self.role == "developer" else self.role,
            content=text_of(self.content),
            images=images_of(self.content, self.role, f"{param}.content"),
        )


class ReasoningItem(WireModel):
    """The model's earlier thinking, with the `type` `reasoning`."""

    content: list[ItemText] = Field([])
    """The text of the thinking. The chat template decides if the model sees it again."""

    def turn(self, param: str) -> Turn:
        return Turn("assistant", reasoning=text_of(self.content))


class FunctionCallItem(WireModel):
    """An earlier call of a function, with the `type` `function_call`."""

    call_id: str
    """Pairs the call with the item that has its output."""
    name: str
    """The function that was called."""
    namespace: str | None = None
    """The group that the function is in, if any."""
    arguments: str
    """What it was called with, as a JSON object in a string."""

    def turn(self, param: str) -> Turn:
        name = full_name(self.namespace, self.name)
        return Turn("assistant", calls=(PastCall(self.call_id, name, self.arguments),))


class CustomCallItem(WireModel):
    """An earlier call of a custom tool, with the `type` `custom_tool_call`."""

    call_id: str
    """Pairs the call with the item that has its output."""
    name: str
    """The custom tool that was called."""
    namespace: str | None = None
    """The group that the tool is in, if any."""
    input: str
    """The text that it was called with."""

    def turn(self, param: str) -> Turn:
        name = full_name(self.namespace, self.name)
        return Turn("assistant", calls=(PastCall.custom(self.call_id, name, self.input),))


class CallOutputItem(WireModel):
    """A tool's result, with the `type` `function_call_output` or `custom_tool_call_output`."""

    call_id: str
    """The `call_id` of the call whose result this is."""
    output: str | list[ItemPart]
    """What the tool returned, as a string or as a list of text, JSON and image parts."""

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
    given = [Turn("system", instructions)] if instructions else []
    given += (item.turn(f"input[{index}]") for index, item in enumerate(items))
    turns: list[Turn] = []
    for role, grouped in groupby(given, lambda turn: turn.role):
        run = list(grouped)
        turns += [_merged(run)] if role in ("assistant", "system") else run
    return tuple(turns)


def _merged(turns: list[Turn]) -> Turn:
    """One turn is several items here, and one message to a chat template."""
    return replace(
        turns[0],
        content="\n\n".join(turn.content for turn in turns if turn.content),
        reasoning=next((turn.reasoning for turn in turns if turn.reasoning), turns[-1].reasoning),
        calls=tuple(call for turn in turns for call in turn.calls),
    )
