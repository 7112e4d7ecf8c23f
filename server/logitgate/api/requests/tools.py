"""`tools` and `tool_choice`. Chat nests what Responses lays flat."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from logitgate.api.requests.wire import WireModel
from logitgate.composing.tools import Tool, ToolUse
from logitgate.errors import RequestError
from logitgate.json_style import JsonStyle
from logitgate_grammar import LarkGrammar, Regex

MAX_TOOLS = 128

Mode = Literal["none", "auto", "required"]
# A name is written into a call as it is, so it holds nothing that JSON would escape.
ToolName = Annotated[str, Field(pattern=r'^[^"\\\x00-\x1f]{1,128}$')]


def _refuse_stray_schema(data: Any, function: Any, model: type[WireModel]) -> None:
    """Or a tool whose schema is misplaced would quietly be called with no arguments."""
    if isinstance(function, dict) and function.get("parameters") is None:
        for name, value in data.items():
            if name not in model.model_fields and isinstance(value, dict) and "properties" in value:
                raise ValueError(f"the schema goes in the function's parameters, not {name!r:.40}")


class Function(WireModel):
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None
    """Has no effect: the arguments are always enforced."""

    @model_validator(mode="before")
    @classmethod
    def _no_stray_schema(cls, data: Any) -> Any:
        _refuse_stray_schema(data, data, cls)
        return data

    def tool(self, param: str, style: JsonStyle) -> Tool:
        param = f"{param}.parameters"
        if (kind := (self.parameters or {}).get("type", "object")) not in ("object", ["object"]):
            message = f"{param} must describe an object, but its type is {kind!r:.80}."
            raise RequestError(message, param=param)
        return Tool.function(self.name, self.description, self.parameters, param, style)


class Grammar(WireModel):
    syntax: Literal["lark", "regex"]
    definition: str


class InputFormat(WireModel):
    type: Literal["text", "grammar"]
    grammar: Grammar | None = None

    @model_validator(mode="before")
    @classmethod
    def _nest(cls, data: Any) -> Any:
        is_flat = isinstance(data, dict) and ("syntax" in data or "definition" in data)
        return {**data, "grammar": data} if is_flat else data

    @model_validator(mode="after")
    def _grammar_matches_type(self) -> Self:
        if (self.type == "grammar") != (self.grammar is not None):
            raise ValueError("a syntax and a definition go with the type grammar, and only that")
        return self


class Custom(WireModel):
    name: ToolName
    description: str | None = None
    format: InputFormat = InputFormat(type="text")

    def tool(self, param: str, style: JsonStyle) -> Tool:
        source: Regex | LarkGrammar | None = None
        if grammar := self.format.grammar:
            source = (Regex if grammar.syntax == "regex" else LarkGrammar)(grammar.definition)
        return Tool.custom(self.name, self.description, source, f"{param}.format")


class ChatFunction(WireModel):
    type: Literal["function"]
    function: Function

    @model_validator(mode="before")
    @classmethod
    def _no_stray_schema(cls, data: Any) -> Any:
        _refuse_stray_schema(data, data.get("function") if isinstance(data, dict) else None, cls)
        return data

    def tool(self, param: str, style: JsonStyle) -> Tool:
        return self.function.tool(f"{param}.function", style)


class ChatCustom(WireModel):
    type: Literal["custom"]
    custom: Custom

    def tool(self, param: str, style: JsonStyle) -> Tool:
        return self.custom.tool(f"{param}.custom", style)


class FlatFunction(Function):
    type: Literal["function"]


class FlatCustom(Custom):
    type: Literal["custom"]


ChatTool = Annotated[ChatFunction | ChatCustom, Field(discriminator="type")]
FlatTool = Annotated[FlatFunction | FlatCustom, Field(discriminator="type")]


class _Flattened(WireModel):
    """Reads both `{type: "x", x: {...}}` and `{type: "x", ...}`."""

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, data: Any) -> Any:
        nested = data.get(str(data.get("type"))) if isinstance(data, dict) else None
        return {**nested, "type": data["type"]} if isinstance(nested, dict) else data


class NamedTool(_Flattened):
    type: Literal["function", "custom"]
    name: str


class AllowedTools(_Flattened):
    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"] = "auto"
    tools: list[NamedTool] = Field(min_length=1)


ToolChoice = Mode | Annotated[NamedTool | AllowedTools, Field(discriminator="type")]


class _Narrowed(NamedTuple):
    names: list[str]
    mode: Literal["auto", "required"]


def tool_use(
    given: Sequence[ChatTool | FlatTool], choice: ToolChoice, parallel: bool, style: JsonStyle
) -> ToolUse | None:
    """None if no tool may be called. Raises RequestError."""
    tools: dict[str, Tool] = {}
    for index, each in enumerate(given):
        tool = each.tool(f"tools[{index}]", style)
        if tools.setdefault(tool.name, tool) is not tool:
            raise RequestError(f"Two tools are named {tool.name!r}.", param=f"tools[{index}]")
    if choice == "none" or (choice == "auto" and not tools):
        return None
    if not tools:
        raise RequestError("This tool_choice needs tools.", param="tool_choice")
    names, mode = _narrow(choice, list(tools))
    if (unknown := next((name for name in names if name not in tools), None)) is not None:
        message = f"tool_choice names {unknown!r:.80}, which is not among the tools."
        raise RequestError(message, param="tool_choice")
    allowed = tuple(tools[name] for name in dict.fromkeys(names))
    return ToolUse(
        tuple(tools.values()), allowed, mode, parallel and not isinstance(choice, NamedTool)
    )


def _narrow(choice: ToolChoice, names: list[str]) -> _Narrowed:
    if isinstance(choice, NamedTool):
        return _Narrowed([choice.name], "required")
    if isinstance(choice, AllowedTools):
        return _Narrowed([tool.name for tool in choice.tools], choice.mode)
    return _Narrowed(names, "required" if choice == "required" else "auto")
