"""The request fields that chat and Responses share."""

from typing import Any, ClassVar, Literal

from pydantic import AliasChoices, Field, StrictInt

from logitgate.api.openai.requests.generation import UNLIMITED, GenerationRequest
from logitgate.api.openai.requests.other_fields import Unsupported
from logitgate.api.openai.requests.parts import Parts, Visible, text_of
from logitgate.api.openai.requests.tools import Offer, ToolChoice
from logitgate.api.openai.requests.wire import Body
from logitgate.errors import RequestError
from logitgate.prompts.composition import Content
from logitgate.prompts.conversation import Verbosity
from logitgate.prompts.reasoning import Effort, ThinkingBudget
from logitgate.prompts.turns import PlacedImage, Turn

Role = Literal["system", "developer", "user", "assistant", "tool"]


class Reasoning(Body):
    PLACE = "reasoning."
    NO_EFFECT = frozenset({"generate_summary"})
    REFUSED: ClassVar = {
        "context": Unsupported(
            ("auto",), "The chat template decides which thinking is shown again."
        ),
        "experimental": Unsupported(({},)),
        "mode": Unsupported(("standard",)),
    }

    effort: Effort | None = None
    """Lets the thinking take a share of the token limit, as `reasoning_effort` does."""
    max_tokens: int | None = Field(None, ge=0)
    """The most tokens to think for. 0 turns thinking off."""
    summary: str | None = None
    """Has no effect: the thinking is returned whole."""
    enabled: bool | None = None
    """Turns thinking on or off, as `enable_thinking` does."""
    exclude: bool = False
    """Whether to leave the thinking out of the reply. The model still thinks."""


class ThinkingSwitch(Body):
    """The switch for thinking in Anthropic's, DeepSeek's and GLM's APIs."""

    PLACE = "thinking."

    type: Literal["enabled", "disabled", "adaptive"] = "adaptive"
    """Turns thinking on or off, as `enable_thinking` does, or leaves it to the model."""
    budget_tokens: int | None = Field(None, ge=0)
    """The most tokens to think for, as in `thinking_token_budget`."""
    clear_thinking: bool | None = None
    """GLM's chat template leaves out the thinking of earlier exchanges, unless this is false."""

    @property
    def switch(self) -> bool | None:
        return {"enabled": True, "disabled": False}.get(self.type)


class ConversationRequest(GenerationRequest):
    tool_choice: ToolChoice = "auto"
    """Whether the model may call tools (`auto`), must (`required`) or does not see them (`none`).
    An object names one tool to call, or several to choose from."""
    parallel_tool_calls: bool = True
    """Whether one answer may have more than one tool call."""
    reasoning: Reasoning = Reasoning()
    """The options for thinking, in place of `reasoning_effort` and `thinking_token_budget`."""
    reasoning_effort: Effort | None = None
    """The share of the token limit that thinking may take, from 10% (`minimal`) to 90% (`max`).
    `none` turns thinking off."""
    thinking_token_budget: int = Field(
        UNLIMITED,
        ge=UNLIMITED,
        validation_alias=AliasChoices(
            "thinking_token_budget", "thinking_budget_tokens", "reasoning_budget"
        ),
    )
    """The most tokens to think for. 0 turns thinking off, and -1 leaves it to the effort."""
    enable_thinking: bool | None = Field(
        None, validation_alias=AliasChoices("enable_thinking", "think")
    )
    """Turns a reasoning model's thinking on or off, by the chat template's own switch."""
    thinking: ThinkingSwitch | None = None
    """Another way to set `enable_thinking` and `thinking_token_budget`."""
    include_reasoning: bool = True
    """Whether the reply shows the thinking."""
    add_special_tokens: bool = False
    """Whether to add what the tokenizer puts around a text, though the template has its own."""
    chat_template_kwargs: dict[str, Any] = Field({})
    """Variables for the model's chat template."""
    show_schema: bool | None = None
    """Whether the system message tells the model of the schema, choice, pattern or named grammar.
    It is on unless the server turns it off."""
    verbosity: Verbosity = "medium"
    """`low` or `high` asks the model for a shorter or longer answer, in the system message."""
    quote_from: list[StrictInt | Role] = Field(["user"], min_length=1)
    """The messages that `x-quote` takes from, by index or by role. -1 is the last one."""

    def turns(self) -> tuple[Turn, ...]:
        raise NotImplementedError

    def message_parts(self) -> list[tuple[str, Parts]]:
        """The role and the content of each message, as the caller counts them."""
        raise NotImplementedError

    def passages(self) -> tuple[str, ...]:
        """Raises RequestError."""
        contents, named = self.message_parts(), set(self.quote_from)
        for index in named:
            if isinstance(index, int) and not -len(contents) <= index < len(contents):
                message = (
                    f"quote_from names the message {index}, but there are only {len(contents)}."
                )
                raise RequestError(message, param="quote_from")
        return tuple(
            "" if named.isdisjoint((role, index, index - len(contents))) else text_of(content)
            for index, (role, content) in enumerate(contents)
        )

    def images(self) -> list[PlacedImage]:
        """Raises RequestError."""
        listed = (content for _, content in self.message_parts() if not isinstance(content, str))
        if not any(isinstance(part, Visible) for parts in listed for part in parts):
            return []
        self.check_image_tuning()
        return [image for turn in self.turns() for image in turn.images]

    @property
    def shows_reasoning(self) -> bool:
        return self.include_reasoning and not self.reasoning.exclude

    def offer(self) -> Offer:
        raise NotImplementedError

    def unused(self) -> list[str]:
        """A warning for each thing in it that the model does not get."""
        return []

    def drops_turns(self) -> bool:
        """Whether the earliest exchanges go if the context is too small."""
        return False

    def variables(self) -> dict[str, Any]:
        """For the chat template."""
        given = self.chat_template_kwargs
        switches = [given.get("enable_thinking"), self.enable_thinking, self.reasoning.enabled]
        switches.append(self.thinking and self.thinking.switch)
        if self.thinking and self.thinking.clear_thinking is not None:
            given = given | {"clear_thinking": self.thinking.clear_thinking}
        switches = [switch for switch in switches if switch is not None]
        if any(switch != switches[0] for switch in switches):
            message = "One field turns thinking on, and another turns it off."
            raise RequestError(message, param="enable_thinking")
        return given | {"enable_thinking": switches[0]} if switches else given

    def asked_verbosity(self) -> Verbosity:
        return self.verbosity

    def continues(self, turns: tuple[Turn, ...], content: Content) -> bool:
        """Whether the last turn is the beginning of the answer."""
        return False

    def thinking_budget(self) -> ThinkingBudget:
        effort = self.reasoning_effort
        tokens = None if self.thinking_token_budget == UNLIMITED else self.thinking_token_budget
        param = "reasoning_effort" if effort else "thinking_token_budget"
        if self.thinking and self.thinking.budget_tokens is not None:
            if tokens not in (None, self.thinking.budget_tokens):
                message = "thinking.budget_tokens and thinking_token_budget must not differ."
                raise RequestError(message, param="thinking.budget_tokens")
            tokens, param = self.thinking.budget_tokens, "thinking.budget_tokens"
        if self.reasoning.effort is None and self.reasoning.max_tokens is None:
            return ThinkingBudget(effort, tokens, param)
        if effort not in (None, self.reasoning.effort) or tokens is not None:
            message = "Give reasoning, or reasoning_effort and thinking_token_budget, not both."
            raise RequestError(message, param="reasoning")
        return ThinkingBudget(self.reasoning.effort, self.reasoning.max_tokens, "reasoning")
