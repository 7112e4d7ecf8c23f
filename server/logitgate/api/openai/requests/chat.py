"""The body of POST /v1/chat/completions."""

from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, Field, field_validator, model_validator

from logitgate.api.openai.requests.conversation import ConversationRequest
from logitgate.api.openai.requests.generation import TokenLimit
from logitgate.api.openai.requests.parts import ChatPart, Parts, ThinkingPart, images_of, text_of
from logitgate.api.openai.requests.tools import (
    MAX_TOOLS,
    ChatTool,
    Function,
    NamedTool,
    Offer,
    placed,
)
from logitgate.api.openai.requests.wire import WireModel
from logitgate.core.parts import as_json
from logitgate.errors import RequestError
from logitgate.prompts.composition import Content
from logitgate.prompts.turns import PastCall, Turn


class FunctionArguments(WireModel):
    name: str
    """The function that was called."""
    arguments: str = "{}"
    """What it was called with, as a JSON object in a string."""


class FunctionName(WireModel):
    name: str
    """The one of `functions` that the model must call."""


class CustomInput(WireModel):
    name: str
    """The custom tool that was called."""
    input: str
    """The text that it was called with."""


class PastFunctionCall(WireModel):
    type: Literal["function"] = "function"
    """Marks an earlier call of a function."""
    id: str = ""
    """What the `tool_call_id` of the message with the result refers to."""
    function: FunctionArguments
    """The name and the arguments of the call."""

    def past(self) -> PastCall:
        return PastCall(self.id, self.function.name, self.function.arguments)


class PastCustomCall(WireModel):
    type: Literal["custom"]
    """Marks an earlier call of a custom tool."""
    id: str = ""
    """What the `tool_call_id` of the message with the result refers to."""
    custom: CustomInput
    """The name and the input of the call."""

    def past(self) -> PastCall:
        return PastCall.custom(self.id, self.custom.name, self.custom.input)


class ChatMessage(WireModel):
    """Other keys, such as the `parsed` that the SDK replays, mean nothing to a model."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    """Who speaks. `developer` is read as `system`, and `function` is the older `tool`."""
    content: str | list[ChatPart] = ""
    """What was said, as a string or as a list of text and image parts."""
    refusal: str = ""
    """An assistant's earlier refusal, which is read as the content if that is empty."""
    name: str | None = None
    """The speaker, for chat templates that show one, or the function whose result this is."""
    reasoning_content: Annotated[
        str | None, Field(validation_alias=AliasChoices("reasoning_content", "reasoning"))
    ] = None
    """An assistant's earlier thinking. The chat template decides if the model sees it again."""
    tool_calls: list[PastFunctionCall | PastCustomCall] = Field([])
    """The calls that the assistant made in this message."""
    tool_call_id: str = ""
    """In a `tool` message, the `id` of the call whose result this is."""
    function_call: FunctionArguments | None = None
    """The older form of `tool_calls`, which is ignored if the message has those."""
    audio: Any = None
    """Must be empty, since the server takes no audio."""
    images: Any = None
    """Ollama's field, which must be empty. Send an image as a part of `content`."""

    @field_validator("audio", "images")
    @classmethod
    def _unsupported(cls, value: Any) -> None:
        if value:
            raise ValueError("this is not supported")

    @field_validator("function_call", mode="before")
    @classmethod
    def _empty_means_absent(cls, value: Any) -> Any:
        return value or None

    def divided(self) -> tuple[Parts, str | None]:
        """What was said, and what was thought."""
        if self.role != "assistant" or isinstance(self.content, str):
            return self.content, self.reasoning_content
        said = [part for part in self.content if not isinstance(part, ThinkingPart)]
        thought = text_of([part for part in self.content if isinstance(part, ThinkingPart)])
        return said, self.reasoning_content or thought or None

    def turn(self, param: str) -> Turn:
        said, thought = self.divided()
        text, images = text_of(said or self.refusal), images_of(said, self.role, f"{param}.content")
        # The older form has no ids, so the function's name serves as one.
        if self.role == "function":
            return Turn("tool", text, self.name, call_id=self.name or "", images=images)
        calls = [call.past() for call in self.tool_calls]
        if (older := self.function_call) and not calls:
            calls = [PastCall(older.name, older.name, older.arguments)]
        return Turn(
            role="system" if self.role == "developer" else self.role,
            content=text,
            name=self.name,
            reasoning=thought,
            calls=tuple(calls),
            call_id=self.tool_call_id if self.role == "tool" else None,
            images=images,
        )


class ChatRequest(ConversationRequest):
    """A conversation to answer, with at most one constraint on the answer."""

    messages: list[ChatMessage] = Field(min_length=1)
    """The conversation so far, oldest first."""
    tools: list[ChatTool] = Field([], max_length=MAX_TOOLS)
    """The tools that the model may call. A call's name and arguments are always enforced."""
    functions: list[Function] = Field([], max_length=MAX_TOOLS)
    """The older form of `tools`. The reply then has a `function_call`."""
    function_call: Literal["none", "auto"] | FunctionName = "auto"
    """The older form of `tool_choice`, which goes with `functions`."""
    max_completion_tokens: TokenLimit | None = None
    """OpenAI's newer name for `max_tokens`, which wins if you send both."""
    logprobs: bool = False
    """Whether each token comes with its log probability. It turns jumps off."""
    top_logprobs: int = Field(0, ge=0, le=20)
    """How many of the likeliest allowed tokens to list beside each. It needs `logprobs`."""
    continue_final_message: bool | None = None
    """Whether the reply continues a last message from the assistant. By default it does, unless the
    request has tools or a JSON constraint."""
    add_generation_prompt: bool | None = None
    """vLLM's opposite of `continue_final_message`."""

    @model_validator(mode="after")
    def _one_form_of_tools(self) -> Self:
        if self.functions and (self.tools or self.tool_choice != "auto"):
            message = "functions goes with function_call, and not with tools or tool_choice."
            raise RequestError(message, param="functions")
        if self.function_call == "none" and self.tool_choice not in ("none", "auto"):
            raise RequestError("function_call and tool_choice disagree.", param="function_call")
        if isinstance(self.function_call, FunctionName) and not self.functions:
            raise RequestError("This function_call needs functions.", param="function_call")
        return self

    def offer(self) -> Offer:
        if not self.functions:
            choice = "none" if self.function_call == "none" else self.tool_choice
            return Offer(placed(self.tools, "tools"), choice, self.parallel_tool_calls)
        asked = self.function_call
        choice = asked if isinstance(asked, str) else NamedTool(type="function", name=asked.name)
        return Offer(placed(self.functions, "functions"), choice, False, "function_call")

    def budget(self) -> tuple[str, int | None]:
        if self.max_completion_tokens is None:
            return super().budget()
        return "max_completion_tokens", self.max_completion_tokens

    def alternatives(self) -> int | None:
        if self.top_logprobs and not self.logprobs:
            raise RequestError("top_logprobs needs logprobs: true.", param="top_logprobs")
        if self.logprobs and not self.shows_reasoning:
            raise RequestError(
                "logprobs would show the thinking that is left out.", param="logprobs"
            )
        return self.top_logprobs if self.logprobs else None

    def turns(self) -> tuple[Turn, ...]:
        return tuple(each.turn(f"messages[{index}]") for index, each in enumerate(self.messages))

    def message_parts(self) -> list[tuple[str, Parts]]:
        return [(m.role.replace("function", "tool"), m.divided()[0]) for m in self.messages]

    def continues(self, turns: tuple[Turn, ...], content: Content) -> bool:
        can = len(turns) > 1 and turns[-1].role == "assistant" and not turns[-1].calls
        asked, adds = self.continue_final_message, self.add_generation_prompt
        if asked is None and adds is None:
            # Agents end histories with a finished turn, and a whole JSON answer continues nothing.
            return can and not (self.tools or self.functions) and as_json(content.source) is None
        param = "add_generation_prompt" if asked is None else "continue_final_message"
        if asked == adds:
            message = "continue_final_message and add_generation_prompt must differ."
            raise RequestError(message, param=param)
        if (asked or adds is False) and not can:
            message = f"With this {param}, messages must end with an assistant's text after a turn."
            raise RequestError(message, param=param)
        return bool(asked or adds is False)
