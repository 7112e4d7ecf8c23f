"""The request fields that chat and Responses share."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from logitgate.api.requests.generation import GenerationRequest
from logitgate.api.requests.tools import ChatTool, FlatTool, ToolChoice
from logitgate.api.requests.wire import ClosedModel
from logitgate.composing.composition import Content
from logitgate.composing.reasoning import Effort, ThinkingBudget
from logitgate.errors import RequestError
from logitgate.prompts.conversation import Verbosity
from logitgate.prompts.history import Turn


class Reasoning(ClosedModel):
    effort: Effort | None = None
    max_tokens: int | None = Field(None, ge=0)
    summary: str | None = None
    """Has no effect: the thinking is returned whole."""


class ConversationRequest(GenerationRequest):
    tools: Sequence[ChatTool | FlatTool] = ()
    tool_choice: ToolChoice = "auto"
    parallel_tool_calls: bool = True
    reasoning: Reasoning = Reasoning()
    reasoning_effort: Effort | None = None
    thinking_token_budget: int | None = Field(None, ge=0)
    """The most tokens to think for. 0 turns thinking off."""
    chat_template_kwargs: dict[str, Any] = Field({})
    """Variables for the model's chat template."""
    show_schema: bool | None = None
    """Whether the prompt tells the model of the schema, choice, pattern or named grammar."""
    verbosity: Verbosity = "medium"
    """Other values add a line to the system message."""

    def turns(self) -> tuple[Turn, ...]:
        raise NotImplementedError

    def asked_verbosity(self) -> Verbosity:
        return self.verbosity

    def continues(self, turns: tuple[Turn, ...], content: Content) -> bool:
        """Whether the last turn is the beginning of the answer."""
        return False

    def thinking_budget(self) -> ThinkingBudget:
        effort, tokens = self.reasoning_effort, self.thinking_token_budget
        if self.reasoning.effort is None and self.reasoning.max_tokens is None:
            param = "reasoning_effort" if effort else "thinking_token_budget"
            return ThinkingBudget(effort, tokens, param)
        if effort is not None or tokens is not None:
            message = "Give reasoning, or reasoning_effort and thinking_token_budget, not both."
            raise RequestError(message, param="reasoning")
        return ThinkingBudget(self.reasoning.effort, self.reasoning.max_tokens, "reasoning")
