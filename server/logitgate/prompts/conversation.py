"""Turns a conversation into a prompt, and the composition of the answer that follows it.

What it adds is brief, since every token costs prefill and attention.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from logitgate.core.parts import as_json
from logitgate.errors import RequestError
from logitgate.prompts.composition import Composition, Content, heal
from logitgate.prompts.messages import arranged, as_listed, as_message, instructed
from logitgate.prompts.prompter import Prompter
from logitgate.prompts.reasoning import (
    Thinking,
    ThinkingBudget,
    gap_after,
    rest_of_empty_thought,
    thinking_after,
)
from logitgate.prompts.schema_outline import outline
from logitgate.prompts.style import DROPS_TEXT, ChatStyle
from logitgate.prompts.tools import ToolUse
from logitgate.prompts.turns import PlacedImage, Turn
from logitgate_grammar import Choice, JsonSchema, Regex, Vocabulary
from logitgate_grammar.json_schema.reading.repairs import repair

_LONGEST_SHOWN = 4096
"""In characters. A longer choice or pattern could crowd the conversation out of the context."""
Verbosity = Literal["low", "medium", "high"]
_VERBOSITY = {"low": "Be brief.", "medium": None, "high": "Answer in detail."}
_REMINDER = "Use this to answer in JSON, unless you need another tool."


def instruction_for(content: Content) -> str | None:
    if content.tables:
        task = "Answer with one SQLite query" if content.source else "Write SQLite queries"
        return "\n".join([f"{task} on these tables:", *content.tables])
    match content.source:
        case JsonSchema(schema):
            return "\n".join(filter(None, [content.description, _json_form(schema)]))
        case Choice(options) if sum(len(option) + 1 for option in options) <= _LONGEST_SHOWN:
            return "Answer with exactly one of these:\n" + "\n".join(options)
        case Regex(pattern) if len(pattern) <= _LONGEST_SHOWN:
            return f"Answer with text that matches this regular expression: {pattern}"
    return content.description and f"Answer in this form: {content.description}"


def _json_form(schema: Any) -> str:
    if schema == {"type": "object"}:
        return "Answer with a JSON object."
    return f"Answer in JSON of this form: {outline(repair(schema).schema)}"


@dataclass(frozen=True)
class Conversation:
    turns: tuple[Turn, ...]
    content: Content
    tools: ToolUse | None = None
    thinking: ThinkingBudget = field(default_factory=ThinkingBudget)
    prefill: str | None = None
    """The beginning of the answer, which the reply continues."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    """For the chat template."""
    show_schema: bool = True
    verbosity: Verbosity = "medium"
    heals: bool = True
    add_special_tokens: bool = False
    """Whether the tokenizer's go around the prompt, beyond those that the template writes."""

    def compose(
        self, prompter: Prompter, vocabulary: Vocabulary, style: ChatStyle
    ) -> tuple[tuple[int, ...], Composition, list[PlacedImage]]:
        """Images are in the prompt's order: results change places. Raises RequestError. Blocks."""
        if style.fault == DROPS_TEXT:
            raise RequestError(f"{DROPS_TEXT} Use /v1/completions.", param="messages")
        budget = self._thinking_budget(style)
        rendered, images = self._render(prompter, style, budget)
        if budget.is_wanted is False and not (self.prefill or "").startswith(style.thoughts.tag):
            rendered += rest_of_empty_thought(rendered, style.thoughts, style.lacks_thinking_switch)
        if self.prefill is None:
            prompt, thinking = prompter.encode(rendered), self._thinking(rendered, budget, style)
            opening = style.thoughts.answer_opening
        else:
            begun = style.thoughts.answer_openings[0] + prompter.prefill(self.prefill)
            prompt, thinking, opening = prompter.encode(rendered + begun), None, None
        prompt = prompter.framed(prompt) if self.add_special_tokens else prompt
        healing = heal(prompt, self.prefill, vocabulary) if self.prefill and self.heals else None
        composition = Composition(self.content, healing, thinking, self.tools, style.calls, opening)
        return prompt, composition, images

    def _render(
        self, prompter: Prompter, style: ChatStyle, budget: ThinkingBudget
    ) -> tuple[str, list[PlacedImage]]:
        tools = [tool.shown() for tool in self.tools.shown] if self.tools else []
        instructions = [self._schema_instruction(), _VERBOSITY[self.verbosity]]
        if tools and not style.caps.shows_tools:
            instructions.insert(0, style.calls.instruction(tools, prompter.vouch))
            tools = []
        turns = self._reminded(style)
        if instruction := "\n\n".join(filter(None, instructions)):
            turns = instructed(turns, instruction, style.caps)
        turns = arranged(turns, style, prompter.vouch)
        rendered = prompter.render(
            style.template,
            [as_message(turn, style.caps) for turn in turns],
            as_listed(tools, style.caps),
            self._variables(budget, style),
        )
        return rendered, [image for turn in turns for image in turn.images]

    def _variables(self, budget: ThinkingBudget, style: ChatStyle) -> dict[str, Any]:
        switch = self.variables.get("enable_thinking", budget.is_wanted)
        ours = {} if switch is None else thinking_switches(switch)
        if effort := style.thoughts.efforts.get(budget.effort or ""):
            ours["reasoning_effort"] = effort
        return ours | dict(self.variables)

    def later_exchanges(self) -> list[int]:
        """The turn at which each begins, but for the first."""
        return [place for place, turn in enumerate(self.turns) if turn.role == "user"][1:]

    def since(self, start: int) -> "Conversation":
        """Without the earlier turns, but for the system messages."""
        system = (turn for turn in self.turns[:start] if turn.role == "system")
        return replace(self, turns=(*system, *self.turns[start:]))

    def _reminded(self, style: ChatStyle) -> Sequence[Turn]:
        """Left to choose between a call and JSON, a model that knows no tools repeats its call."""
        *earlier, last = self.turns
        chooses = self.tools and self.tools.mode == "auto" and as_json(self.content.source)
        if not chooses or last.role != "tool" or style.caps.shows_tools:
            return self.turns
        return *earlier, replace(last, content=f"{last.content}\n{_REMINDER}")

    def _schema_instruction(self) -> str | None:
        is_answerable = self.tools is None or self.tools.mode == "auto"
        line = instruction_for(self.content) if self.show_schema and is_answerable else None
        return f"When you call no tool: {line}" if line and self.tools else line

    def _thinking_budget(self, style: ChatStyle) -> ThinkingBudget:
        obstacles = {
            "this server runs with --reasoning-format none": style.thinks == "never",
            "the last message has begun the answer": self.prefill is not None,
            "enable_thinking is false": self.variables.get("enable_thinking") is False,
        }
        obstacle = next((reason for reason, applies in obstacles.items() if applies), None)
        if obstacle and self.thinking.is_wanted:
            param = self.thinking.param
            raise RequestError(f"{param} asks for thinking, but {obstacle}.", param=param)
        is_wanted_too = self.thinking.tokens or self.variables.get("enable_thinking") is True
        if self.thinking.is_wanted is False and is_wanted_too:
            param = self.thinking.param
            raise RequestError(
                f"{param} turns thinking off, but another field asks for it.", param=param
            )
        return replace(self.thinking, effort="none") if obstacle else self.thinking

    def _thinking(self, rendered: str, budget: ThinkingBudget, style: ChatStyle) -> Thinking | None:
        is_enabled = any(self.variables.get(name) is True for name in thinking_switches(True))
        by_default = style.thinks == "by_default" or (style.thinks == "if_enabled" and is_enabled)
        thinking = thinking_after(rendered, budget, style.thoughts, by_default)
        chooses = self.tools and self.tools.mode == "auto"
        return thinking or (gap_after(rendered, style.thoughts) if chooses else None)


def thinking_switches(value: Any) -> dict[str, Any]:
    """DeepSeek's and Granite's templates have their own name for it."""
    return {"enable_thinking": value, "thinking": value}
