"""Every field that carries a constraint: OpenAI's, ours, and those of other servers."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from logitgate.api.openai.requests.other_fields import REFUSED
from logitgate.api.openai.requests.structural_tags import StructuralTag
from logitgate.api.openai.requests.wire import (
    BLANK_IS_ABSENT,
    OR_TEXT,
    Body,
    ByType,
    ClosedModel,
    Schema,
    SchemaOrText,
    StopStrings,
)
from logitgate.core.generation import JsonStyle
from logitgate.core.parts import as_json
from logitgate.errors import RequestError
from logitgate.pipeline.named_constraints import NamedConstraint
from logitgate.prompts.composition import Content, Slot, Structure, Template, template_source
from logitgate_grammar import Choice, Gbnf, JsonSchema, LarkGrammar, Regex, Source, SqlQuery
from logitgate_grammar.sources import JsonLayout, KeyOrder

Catalogue = Mapping[str, NamedConstraint]
ChoiceOptions = Annotated[list[str], Field(min_length=1)]
_Given = Mapping[str, tuple[Callable[[Any], Source], Any]]
"""By a field's name: what makes a source of its value, and that value."""

_ANY_OBJECT = {"type": "object"}
_GBNF_RULE = re.compile(r"^[ \t\ufeff]*+[\w-]++\s*+::=", re.MULTILINE)


GrammarText = Annotated[str | None, BLANK_IS_ABSENT]
OptionalSchema = Annotated[SchemaOrText | None, BLANK_IS_ABSENT]


class NamedSchema(ClosedModel):
    name: str | None = None
    """Labels the schema in the server's metrics. The model does not see it."""
    description: str | None = None
    """What the answer is for. The model sees it, unless `show_schema` is off."""
    schema_: Schema = Field(default_factory=lambda: _ANY_OBJECT, alias="schema")
    """The JSON Schema that the answer must meet. The default allows any object."""
    strict: bool | None = None
    """Has no effect: the schema is always enforced."""

    def content(self, param: str, style: JsonStyle) -> Content:
        source = style.source(self.schema_)
        return Content(param, source, name=self.name, description=self.description)


class ResponseFormat(ClosedModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    """Asks for free `text`, any `json_object`, or JSON that meets a `json_schema`."""
    json_schema: NamedSchema | None = None
    """The schema that the answer must meet, with its name and description."""
    schema_: Schema | None = Field(None, alias="schema")
    """A bare JSON Schema in place of `json_schema`, as llama.cpp takes it."""

    @model_validator(mode="after")
    def _schema_matches_type(self) -> Self:
        if self.schema_ is not None and (self.type == "text" or self.json_schema):
            message = "response_format.schema goes with a JSON type, in place of json_schema."
            raise RequestError(message, param="response_format.schema")
        wrong_type = "text" if self.json_schema else "json_schema"
        if self.schema_ is None and self.type == wrong_type:
            message = "response_format.json_schema goes with the type json_schema, which needs it."
            raise RequestError(message, param="response_format.json_schema")
        return self

    def contents(self, style: JsonStyle) -> Iterator[Content]:
        if self.schema_ is not None:
            yield Content("response_format", style.source(self.schema_))
        elif self.type != "text":
            yield (self.json_schema or NamedSchema()).content("response_format", style)


AnyFormat = Annotated[ResponseFormat | StructuralTag, ByType(lambda _: ResponseFormat)]
TagOrText = Annotated[StructuralTag, OR_TEXT]


class StructuredOutputs(Body):
    """A constraint in vLLM's form."""

    PLACE = "structured_outputs."
    NO_EFFECT = frozenset({"disable_fallback"})
    REFUSED = REFUSED

    json_: OptionalSchema = Field(None, alias="json")
    """A JSON Schema that the answer must meet, as JSON or in a string."""
    json_object: bool = False
    """Whether the answer must be a JSON object, of any shape."""
    regex: str | None = None
    """A regular expression that the whole answer must match."""
    choice: ChoiceOptions | None = None
    """The answer is exactly one of these strings."""
    grammar: GrammarText = None
    """A grammar that the answer must match: GBNF if a rule has `::=`, and otherwise Lark."""
    disable_any_whitespace: bool = False
    """Has no effect: `json_layout` decides."""
    disable_additional_properties: bool = False
    """If true, it acts as `extra_keys: false`, which is the usual default."""
    structural_tag: TagOrText | None = None
    """A mix of free text and constrained parts, as an object or as JSON in a string."""

    def contents(self, style: JsonStyle) -> Iterator[Content]:
        style = style._replace(extra_keys=False) if self.disable_additional_properties else style
        given: _Given = {
            "json": (style.source, self.json_),
            "json_object": (style.source, _ANY_OBJECT if self.json_object else None),
            "regex": (Regex, self.regex),
            "choice": (Choice, self.choice),
            "grammar": (partial(_gbnf_or_lark, style), self.grammar),
        }
        yield from _contents(given, self.PLACE)
        if self.structural_tag:
            yield self.structural_tag.content(f"{self.PLACE}structural_tag", style)


class Notations(ClosedModel):
    """The constraints that both a request and a template's slot take."""

    json_schema: OptionalSchema = None
    """A JSON Schema that the answer must meet, as JSON or in a string."""
    grammar: GrammarText = None
    """A GBNF grammar that the answer must match."""
    lark: GrammarText = None
    """A Lark grammar that the answer must match."""
    regex: str | None = None
    """A regular expression that the whole answer must match."""
    choice: ChoiceOptions | None = None
    """The answer is exactly one of these strings."""
    sql: str | None = None
    """CREATE TABLE statements. The answer is one read-only query that compiles against them."""
    constraint: str | None = None
    """The name of a constraint that the server keeps, as `/v1/constraints` lists them."""

    def _notations(self, prefix: str, style: JsonStyle, named: Catalogue) -> Iterator[Content]:
        given: _Given = {
            "json_schema": (style.source, self.json_schema),
            "grammar": (Gbnf, self.grammar),
            "lark": (style.grammar, self.lark),
            "sql": (SqlQuery, self.sql),
            "regex": (Regex, self.regex),
            "choice": (Choice, self.choice),
        }
        yield from _contents(given, prefix)
        if self.constraint is not None:
            yield _by_name(self.constraint, f"{prefix}constraint", style, named)


class SlotFields(Notations):
    """A gap in a template, whose constraint holds for it alone. Without one, it is free text."""

    name: str = Field(min_length=1, max_length=128)
    """The key of the slot's value in the reply's `slots`."""
    stop: StopStrings = Field([])
    """Where free text ends. By default, at the fixed text that follows."""
    max_tokens: int | None = Field(None, ge=1)
    """Brings the slot to a valid end after this many tokens, and lists it in `limited`."""

    def slot(self, param: str, style: JsonStyle, named: Catalogue) -> Slot:
        content = _only(self._notations(f"{param}.", style, named), "slot")
        if content.source and self.stop:
            message = f"{param}.stop is for free text, and the slot has a constraint."
            raise RequestError(message, param=f"{param}.stop")
        stop = tuple(self.stop)
        return Slot(self.name, content.param or param, content.source, stop, self.max_tokens)


class ConstraintFields(Notations, Body):
    response_format: AnyFormat | None = None
    """Holds the answer to a JSON Schema, to any JSON object, or to a structural tag."""
    template: list[str | SlotFields] | None = Field(None, min_length=1, max_length=512)
    """The answer's fixed texts, and the named slots that the model fills in, in order."""
    json_layout: JsonLayout | None = None
    """The whitespace of a JSON answer. The usual default, `spaced`, writes `{"a": [1, 2]}`."""
    key_order: KeyOrder | None = None
    """Which keys may leave the schema's order: none (`schema`), the `optional` ones (the usual
    default), or `any`."""
    extra_keys: bool | None = None
    """Whether an object may get undeclared keys where its schema is silent about them. It is off
    unless the server turns it on."""

    structured_outputs: StructuredOutputs | None = None
    """A constraint in vLLM's form, which works like the top-level fields."""
    structural_tag: TagOrText | None = None
    """A mix of free text and constrained parts, as an object or as JSON in a string."""
    guided_json: OptionalSchema = None
    """vLLM's older name for `json_schema`."""
    guided_regex: str | None = None
    """vLLM's older name for `regex`."""
    guided_choice: ChoiceOptions | None = None
    """vLLM's older name for `choice`."""
    guided_grammar: GrammarText = None
    """vLLM's older field for a grammar: GBNF if a rule has `::=`, and otherwise Lark."""
    ebnf: GrammarText = None
    """SGLang's name for a GBNF grammar."""

    def style(self, default: JsonStyle) -> JsonStyle:
        extra_keys = default.extra_keys if self.extra_keys is None else self.extra_keys
        key_order = self.key_order or default.key_order
        return JsonStyle(self.json_layout or default.layout, key_order, extra_keys)

    def content(self, default: JsonStyle, named: Catalogue) -> Content:
        """The request's one constraint, if it has one."""
        return _only(self._all_contents(self.style(default), named), "request")

    def _all_contents(self, style: JsonStyle, named: Catalogue) -> Iterator[Content]:
        for param in ("response_format", "structured_outputs", "structural_tag"):
            if isinstance(nested := getattr(self, param), StructuralTag):
                yield nested.content(param, style)
            elif nested:
                yield from nested.contents(style)
        yield from self._notations("", style, named)
        borrowed: _Given = {
            "guided_json": (style.source, self.guided_json),
            "guided_regex": (Regex, self.guided_regex),
            "guided_choice": (Choice, self.guided_choice),
            "guided_grammar": (partial(_gbnf_or_lark, style), self.guided_grammar),
            "ebnf": (Gbnf, self.ebnf),
        }
        yield from _contents(borrowed, "")
        if self.template is not None:
            template = _template(self.template, style, named)
            slots = tuple(item.source for item in template if isinstance(item, Slot))
            source = partial(template_source, template)
            yield Content("template", structure=Structure("template", source, slots))


def _contents(given: _Given, prefix: str) -> Iterator[Content]:
    for name, (source, value) in given.items():
        if value is not None:
            yield Content(prefix + name, source(value))


def _gbnf_or_lark(style: JsonStyle, text: str) -> Source:
    return Gbnf(text) if _GBNF_RULE.search(text) else style.grammar(text)


def _by_name(name: str, param: str, style: JsonStyle, named: Catalogue) -> Content:
    if name not in named:
        message = f"No constraint is named {name!r:.80}. This server has: {', '.join(named)}."
        raise RequestError(message, param=param)
    source = named[name].source
    if isinstance(source, JsonSchema):  # its outline has its description
        return Content(param, style.source(source.schema), name=name)
    source = style.grammar(source.text) if isinstance(source, LarkGrammar) else source
    return Content(param, source, name=name, description=named[name].description)


def _template(items: list[str | SlotFields], style: JsonStyle, named: Catalogue) -> Template:
    template: list[str | Slot] = []
    for index, item in enumerate(items):
        if isinstance(item, str):
            template.append(item)
        elif any(isinstance(slot, Slot) and slot.name == item.name for slot in template):
            message = f"The template has two slots named {item.name!r}."
            raise RequestError(message, param=f"template[{index}].name")
        else:
            template.append(item.slot(f"template[{index}]", style, named))
    return tuple(template)


def _only(contents: Iterator[Content], taker: str) -> Content:
    """A client may say the same twice, or ask for JSON and then for a schema."""
    given = list(contents)
    if len(given) > 1 and all(as_json(content.source) for content in given):
        given = [each for each in given if not _is_json_mode(each)] or given
    if given and given[0].source and all(each.source == given[0].source for each in given):
        return given[0]
    if len(given) > 1:
        names = " and ".join(str(content.param) for content in given)
        raise RequestError(f"A {taker} takes one constraint, not {names}.", param=given[1].param)
    return given[0] if given else Content()


def _is_json_mode(content: Content) -> bool:
    return isinstance(content.source, JsonSchema) and content.source.schema is _ANY_OBJECT
