"""The request fields that chat and Responses share."""

from typing import Any

from pydantic import Field

from logitgate.api.fields import GenerationRequest
from logitgate.api.tool_fields import ToolChoice
from logitgate.api.wire import ClosedModel
from logitgate.composition.composing import Content
from logitgate.composition.conversation import Conversation, Verbosity
from logitgate.composition.history import Turn
from logitgate.composition.reasoning import Effort, ThinkingBudget
from logitgate.composition.tools import ToolUse
from logitgate.errors import RequestError
from logitgate.generation import Generation
from logitgate.pipeline import Pipeline


class Reasoning(ClosedModel):
    effort: Effort | None = None
    max_tokens: int | None = Field(None, ge=0)
    summary: str | None = None
    """Has no effect: the thinking is returned whole."""


class ConversationRequest(GenerationRequest):
    tool_choice: ToolChoice = "auto"
    parallel_tool_calls: bool = True
    reasoning: Reasoning = Reasoning()
    reasoning_effort: Effort | None = None
    thinking_token_budget: int | None = Field(None, ge=0)
    """The most tokens to think for. 0 turns thinking off."""
    chat_template_kwargs: dict[str, Any] = Field({})
    """Variables for the model's chat template."""
    show_schema: bool | None = None
    """Whether the JSON Schema is put in the prompt."""
    verbosity: Verbosity = "medium"
    """Other values add a line to the system message."""

    def turns(self) -> tuple[Turn, ...]:
        raise NotImplementedError

    def tool_use(self) -> ToolUse | None:
        raise NotImplementedError

    def asked_verbosity(self) -> Verbosity:
        return self.verbosity

    def continues(self, turns: tuple[Turn, ...], content: Content) -> bool:
        """Whether the last turn is the beginning of the answer."""
        return False

    def converse(self, pipeline: Pipeline, param: str) -> Generation:
        """Raises RequestError. Blocks."""
        settings, vocabulary = pipeline.settings, pipeline.engine.model.vocabulary
        turns, content = self.turns(), self.content(pipeline)
        continues = self.continues(turns, content)
        conversation = Conversation(
            turns=turns[:-1] if continues else turns,
            content=content,
            tools=self.tool_use(),
            thinking=self._thinking(),
            prefill=turns[-1].content if continues else None,
            variables=self.chat_template_kwargs,
            show_schema=settings.show_schema if self.show_schema is None else self.show_schema,
            verbosity=self.asked_verbosity(),
            heals=self.heals(pipeline),
        )
        try:
            prompt, composition = conversation.compose(pipeline.prompter, vocabulary, settings)
        except RequestError as error:
            error.param = param if error.param == "messages" else error.param
            raise
        return composition.apply(self.generation(pipeline, prompt, param))

    def _thinking(self) -> ThinkingBudget:
        effort, tokens = self.reasoning_effort, self.thinking_token_budget
        if self.reasoning.effort is None and self.reasoning.max_tokens is None:
            param = "reasoning_effort" if effort else "thinking_token_budget"
            return ThinkingBudget(effort, tokens, param)
        if effort is not None or tokens is not None:
            message = "Give reasoning, or reasoning_effort and thinking_token_budget, not both."
            raise RequestError(message, param="reasoning")
        return ThinkingBudget(self.reasoning.effort, self.reasoning.max_tokens, "reasoning")
