"""`tools` and `tool_choice`, and which tools the model then sees and may call.

Each has two forms, since chat nests what Responses lays flat.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from logitgate.api.openai.requests.wire import ByType, WireModel
from logitgate.core.generation import JsonStyle
from logitgate.errors import RequestError
from logitgate.prompts.tools import Tool, ToolUse
from logitgate_grammar import LarkGrammar, Regex

MAX_TOOLS = 128

Mode = Literal["none", "auto", "required"]
# A name is written into a call as it is, so it holds nothing that JSON would escape.
ToolName = Annotated[str, Field(pattern=r'^[^"\\\x00-\x1f]{1,128}$')]


def _refuse_stray_schema(data: Any, function: Any, model: type[WireModel]) -> None:
    """Or a tool whose schema is misplaced would quietly be called with no arguments."""
    field = "parameters" in model.model_fields and model.model_fields["parameters"].alias
    if isinstance(function, dict) and function.get(field or "parameters") is None:
        for name, value in data.items():
            if name not in model.model_fields and isinstance(value, dict) and "properties" in value:
                raise ValueError(f"the schema goes in the function's parameters, not {name!r:.40}")


class Function(WireModel):
    name: ToolName
    """What the model calls the function by. No two tools may share it."""
    description: str | None = None
    """Tells the model what the function does, and when to call it."""
    parameters: Any = None
    """The JSON Schema of the object of arguments. Without it, they are always `{}`."""
    strict: bool | None = None
    """If true, an unreadable schema gets a 400, where the function would be left out with a
    warning. The arguments are enforced either way."""

    @model_validator(mode="before")
    @classmethod
    def _no_stray_schema(cls, data: Any) -> Any:
        _refuse_stray_schema(data, data, cls)
        return data

    def tool(self, param: str, style: JsonStyle) -> Tool:
        param = f"{param}.parameters"
        return Tool.function(self.name, self.description, self.parameters, param, style)


class Grammar(WireModel):
    syntax: Literal["lark", "regex"]
    """Whether `definition` is a Lark grammar or a regular expression."""
    definition: str
    """The grammar or pattern that the tool's whole input must match."""


class InputFormat(WireModel):
    type: Literal["text", "grammar"]
    """Whether the tool's input is free `text`, or held to a `grammar`."""
    grammar: Grammar | None = None
    """Goes with the type `grammar`. Its two fields may also stand directly beside `type`."""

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
    """What the model calls the tool by. No two tools may share it."""
    description: str | None = None
    """Tells the model what the tool does, and when to call it."""
    format: InputFormat = InputFormat(type="text")
    """What the tool's input must look like. By default it is free text."""

    def tool(self, param: str, style: JsonStyle) -> Tool:
        source: Regex | LarkGrammar | None = None
        if grammar := self.format.grammar:
            source = (Regex if grammar.syntax == "regex" else style.grammar)(grammar.definition)
        return Tool.custom(self.name, self.description, source, f"{param}.format")


class ChatFunction(WireModel):
    type: Literal["function"]
    """Marks a tool that takes JSON arguments."""
    function: Function
    """The tool's name, its purpose and the schema of its arguments."""

    @model_validator(mode="before")
    @classmethod
    def _no_stray_schema(cls, data: Any) -> Any:
        _refuse_stray_schema(data, data.get("function") if isinstance(data, dict) else None, cls)
        return data


class ChatCustom(WireModel):
    type: Literal["custom"]
    """Marks a tool that takes text instead of JSON arguments."""
    custom: Custom
    """The tool's name, its purpose and the format of its input."""


class FlatFunction(Function):
    type: Literal["function"]
    """Marks a tool that takes JSON arguments."""


class FlatCustom(Custom):
    type: Literal["custom"]
    """Marks a tool that takes text instead of JSON arguments."""


class Namespace(WireModel):
    type: Literal["namespace"]
    """Marks a named group of tools."""
    name: ToolName
    """The group's prefix: the model sees each of its tools as `namespace.name`."""
    description: str = ""
    """What the group is for. The model sees it before the first tool's description."""
    tools: list[Annotated[FlatFunction | FlatCustom, Field(discriminator="type")]]
    """The group's members, whose calls come back with `namespace` and `name` apart."""

    def members(self) -> list[FlatFunction | FlatCustom]:
        """Under their full names. The first also has the namespace's description."""
        members = []
        for index, tool in enumerate(self.tools):
            about = "\n".join(filter(None, [self.description * (index == 0), tool.description]))
            name = full_name(self.name, tool.name)
            members.append(tool.model_copy(update={"name": name, "description": about}))
        return members


def full_name(namespace: str | None, name: str) -> str:
    """What the model calls a tool."""
    return f"{namespace}.{name}" if namespace else name


class BuiltIn(WireModel):
    """A tool that a provider runs or defines itself, such as `web_search`."""

    type: str = Field(max_length=128)
    """Any other kind of tool. The server has none of them, and leaves it out with a warning."""

    @model_validator(mode="before")
    @classmethod
    def _is_no_misspelt_function(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.keys() & {"function", "custom"}:
            raise ValueError("the type of this tool must be function or custom")
        return data


ChatTool = Annotated[ChatFunction | ChatCustom | BuiltIn, ByType()]
FlatTool = Annotated[FlatFunction | FlatCustom | Namespace | BuiltIn, ByType()]


class _Flattened(WireModel):
    """Reads both `{type: "x", x: {...}}` and `{type: "x", ...}`."""

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, data: Any) -> Any:
        nested = data.get(str(data.get("type"))) if isinstance(data, dict) else None
        return {**nested, "type": data["type"]} if isinstance(nested, dict) else data


class NamedTool(_Flattened):
    type: Literal["function", "custom"]
    """The kind of tool that is meant. Only its name is used to find it."""
    name: str
    """The tool that is meant. It may also be nested, as in `"function": {"name": ...}`."""
    namespace: str | None = None
    """In Responses, the group that the tool is in, if any."""


class AllowedTools(_Flattened):
    type: Literal["allowed_tools"]
    """Limits the calls to some of the tools. The model still sees them all."""
    mode: Literal["auto", "required"] = "auto"
    """Whether the model may call one of these tools (`auto`), or must (`required`)."""
    tools: list[NamedTool] = Field(min_length=1)
    """Those of the request's tools that may be called."""

    @field_validator("tools", mode="before")
    @classmethod
    def _without_built_in_tools(cls, tools: Any) -> Any:
        """They have no name, and are left out anyway."""
        if not isinstance(tools, list):
            return tools
        return [t for t in tools if not (isinstance(t, dict) and t.keys() == {"type"})] or tools


ToolChoice = Mode | Annotated[NamedTool | AllowedTools, Field(discriminator="type")]


class Offer(NamedTuple):
    """A request's tools, whichever endpoint and form they came in."""

    tools: list[tuple[str, Function | Custom | BuiltIn]]
    """Each after the name of its field."""
    choice: ToolChoice
    parallel: bool
    choice_param: str = "tool_choice"


def placed(
    tools: Sequence[Function | ChatTool | FlatTool], param: str
) -> list[tuple[str, Function | Custom | BuiltIn]]:
    flat: list[tuple[str, Function | Custom | BuiltIn]] = []
    for index, tool in enumerate(tools):
        place = f"{param}[{index}]"
        match tool:
            case ChatFunction():
                flat.append((f"{place}.function", tool.function))
            case ChatCustom():
                flat.append((f"{place}.custom", tool.custom))
            case Namespace():
                flat += placed(tool.members(), f"{place}.tools")
            case _:
                flat.append((place, tool))
    return flat


def tool_use(
    offer: Offer, style: JsonStyle, unreadable: Mapping[str, RequestError]
) -> tuple[ToolUse | None, list[str]]:
    """None if no tool may be called, and a warning for each that is left out.

    `unreadable` has the faults that compiling has shown so far. Raises RequestError.
    """
    names, mode = _narrow(offer)
    tools, left_out = _usable(offer, names, style, unreadable)
    if offer.choice == "none":
        return None, []
    if left_out and not tools:
        raise left_out[0][1]
    if not tools and offer.choice == "auto":
        return None, []
    if not tools:
        raise RequestError(f"This {offer.choice_param} needs tools.", param=offer.choice_param)
    if (unknown := next((name for name in names if name not in tools), None)) is not None:
        message = f"{offer.choice_param} names {unknown!r:.80}, which is not among the tools."
        raise RequestError(message, param=offer.choice_param)
    allowed = tuple(tools[name] for name in dict.fromkeys(names or tools))
    parallel = offer.parallel and not isinstance(offer.choice, NamedTool)
    warnings = [
        f"The tool {name} is left out, and cannot be called. {why}" for name, why in left_out
    ]
    return ToolUse(tuple(tools.values()), allowed, mode, parallel), warnings


def _narrow(offer: Offer) -> tuple[list[str], Literal["auto", "required"]]:
    """The names that the choice lists, if any, and whether it demands a call."""
    match choice := offer.choice:
        case NamedTool():
            return [full_name(choice.namespace, choice.name)], "required"
        case AllowedTools():
            return [full_name(tool.namespace, tool.name) for tool in choice.tools], choice.mode
    return [], "required" if choice == "required" else "auto"


def _usable(
    offer: Offer, named: list[str], style: JsonStyle, unreadable: Mapping[str, RequestError]
) -> tuple[dict[str, Tool], list[tuple[str, RequestError]]]:
    if len(offer.tools) > MAX_TOOLS:
        raise RequestError(f"There are more than {MAX_TOOLS} tools in all.", param="tools")
    tools: dict[str, Tool] = {}
    left_out: list[tuple[str, RequestError]] = []
    for param, given in offer.tools:
        if isinstance(given, BuiltIn):
            message = f"This server has no built-in tools, such as {given.type}. Offer a function."
            left_out.append((given.type, RequestError(message, param=param)))
            continue
        is_dispensable = isinstance(given, Function) and not (given.strict or given.name in named)
        try:
            tool = given.tool(param, style)
            if tool.param in unreadable:
                raise unreadable[tool.param]
        except RequestError as error:
            if not is_dispensable:
                raise
            left_out.append((given.name, error))
            continue
        if tool.name in tools:
            place = param.removesuffix(".function").removesuffix(".custom")
            raise RequestError(f"Two tools are named {tool.name!r}.", param=place)
        tools[tool.name] = replace(tool, is_dispensable=is_dispensable)
    return tools, left_out
