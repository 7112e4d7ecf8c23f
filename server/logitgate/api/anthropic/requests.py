"""The body of POST /v1/messages."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AliasChoices, Field

from logitgate.api.anthropic.blocks import Message, TextBlock, UnknownBlock
from logitgate.api.openai.requests import other_fields
from logitgate.api.openai.requests.constraints import Catalogue
from logitgate.api.openai.requests.conversation import ConversationRequest, ThinkingSwitch
from logitgate.api.openai.requests.parts import Parts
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
from logitgate.prompts.turns import Turn

_ATTRIBUTION = re.compile(r"\Ax-anthropic-billing-header:[^\n]*\n*")
"""Claude Code's first line. It differs between requests, and would defeat the prefix cache."""
_MOST_WARNINGS = 32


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
        return replace(budget, effort=self.output_config.effort, is_optional=not budget.tokens)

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
