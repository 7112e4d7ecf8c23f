"""vLLM's structural tags, in XGrammar's older and newer forms, as one composed constraint."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from logitgate.api.openai.requests.wire import ClosedModel, SchemaOrText
from logitgate.core.generation import JsonStyle
from logitgate.core.parts import Part, Parts, as_json
from logitgate.errors import RequestError
from logitgate.prompts.composition import Content, Structure
from logitgate_grammar import (
    Alternatives,
    Choice,
    Concatenation,
    FreeText,
    Gbnf,
    Regex,
    Repetition,
    Source,
    Text,
)

Strings = list[Annotated[str, Field(min_length=1)]]


@dataclass(frozen=True)
class _Place:
    """Where a format stands. All that it writes is content."""

    param: str
    style: JsonStyle
    parts: Parts
    ends: tuple[str, ...] = ()
    """Of the tag around it. Free text stops at these."""
    is_delimited: bool = True
    """Whether fixed text follows, or nothing. Masks can end free text only there."""

    def text(self, source: Source) -> Source:
        return self.parts.add(source, Part("content"))

    def free(self, without: list[str], max_tokens: int | None = None) -> Source:
        if not self.is_delimited:
            message = f"In {self.param}, free text must come last, or before a tag or const_string."
            raise RequestError(message, param=self.param)
        source = FreeText([*without, *self.ends])
        part = Part("content", max_tokens=max_tokens)
        return self.parts.add(source, part, len(self.parts.by_name))

    def given(self, source: Source) -> Source:
        self.parts.given.append((self.param, source))
        return self.parts.add(
            source, Part("content", json=as_json(source)), len(self.parts.by_name)
        )


class ConstString(ClosedModel):
    type: Literal["const_string"]
    """Marks a fixed text."""
    value: str
    """The exact text that the answer has here."""

    def source(self, place: _Place) -> Source:
        return place.text(Text(self.value))


class JsonFormat(ClosedModel):
    type: Literal["json_schema"]
    """Marks a piece of JSON."""
    json_schema: SchemaOrText
    """The JSON Schema that this piece must meet, as JSON or in a string."""
    style: Literal["json"] = "json"
    """Must be `json`: XGrammar's XML styles are not supported."""
    any_order: bool = False
    """If true, keys may come in any order, whatever `key_order` says."""
    max_whitespace_cnt: int | None = None
    """Has no effect: `json_layout` decides."""
    excludes: Strings = Field([], max_length=0)
    """Must be empty, since strings cannot be excluded from JSON."""

    def source(self, place: _Place) -> Source:
        style = place.style._replace(key_order="any") if self.any_order else place.style
        return place.given(style.source(self.json_schema))


class GrammarFormat(ClosedModel):
    type: Literal["grammar"]
    """Marks a text that follows a grammar."""
    grammar: str
    """The GBNF grammar that this piece must match."""

    def source(self, place: _Place) -> Source:
        return place.given(Gbnf(self.grammar))


class RegexFormat(ClosedModel):
    type: Literal["regex"]
    """Marks a text that follows a pattern."""
    pattern: str
    """The regular expression that this whole piece must match."""

    def source(self, place: _Place) -> Source:
        return place.given(Regex(self.pattern))


class AnyText(ClosedModel):
    type: Literal["any_text"]
    """Marks free text, which must come last, or before a tag or a `const_string`."""
    excludes: Strings = Field([])
    """Strings that the free text must not contain."""
    max_tokens: int | None = Field(None, ge=1)
    """Ends the free text after this many tokens."""

    def source(self, place: _Place) -> Source:
        return place.free(self.excludes, self.max_tokens)


class Elements(ClosedModel):
    type: Literal["sequence", "or"]
    """`sequence` writes all the elements in order, and `or` exactly one of them."""
    elements: list["Format"] = Field(min_length=1)
    """The formats to join, or to choose from."""

    def source(self, place: _Place) -> Source:
        if self.type == "or":
            return Alternatives([element.source(place) for element in self.elements])
        places = [replace(place, is_delimited=_begins_fixed(each)) for each in self.elements[1:]]
        pairs = zip(self.elements, [*places, place], strict=True)
        return Concatenation([element.source(its_place) for element, its_place in pairs])


def _begins_fixed(format_: "Format") -> bool:
    match format_:
        case ConstString(value=text) | TagFormat(begin=text):
            return bool(text)
    return False


class Quantified(ClosedModel):
    type: Literal["optional", "star", "plus"]
    """The content comes at most once (`optional`), freely often (`star`), or at least once
    (`plus`)."""
    content: "Format"
    """The format that is optional or repeated."""

    def source(self, place: _Place) -> Source:
        if self.type == "optional":
            return Repetition(self.content.source(place), 0, 1)
        content = self.content.source(replace(place, is_delimited=False))
        return Repetition(content, int(self.type == "plus"))


class Counted(ClosedModel):
    type: Literal["repeat"]
    """Marks a format that comes from `min` to `max` times."""
    content: "Format"
    """The format that is repeated."""
    min: int = Field(ge=0, le=10_000)
    """The fewest times that the content comes."""
    max: int = Field(ge=-1, le=10_000)
    """The most times that the content comes, or -1 for no limit."""

    def source(self, place: _Place) -> Source:
        content = self.content.source(replace(place, is_delimited=False))
        return Repetition(content, self.min, None if self.max < 0 else self.max)


class TagFormat(ClosedModel):
    type: Literal["tag"] = "tag"
    """Marks a format between an opening and a closing text."""
    begin: str
    """The exact text that opens the tag."""
    content: "Format"
    """The format of what stands between `begin` and `end`."""
    end: str | Annotated[list[str], Field(min_length=1)]
    """The exact text that closes the tag, or a list of which the model writes one."""

    def source(self, place: _Place) -> Source:
        ends = [self.end] if isinstance(self.end, str) else self.end
        content = self.content.source(
            replace(place, ends=tuple(ends), is_delimited=True) if all(ends) else place
        )
        return Concatenation([place.text(Text(self.begin)), content, place.text(Choice(ends))])


class _Tags(ClosedModel):
    tags: list[TagFormat] = Field(min_length=1)
    """The tags that the model may choose from."""
    at_least_one: bool = False
    """Whether the text must begin with a tag, and so cannot do without one."""
    stop_after_first: bool = False
    """Whether this format ends as soon as one tag is closed."""

    def _any_tag(self, place: _Place) -> Source:
        place = place if self.stop_after_first else replace(place, is_delimited=False)
        return Alternatives([tag.source(place) for tag in self.tags])


class TriggeredTags(_Tags):
    type: Literal["triggered_tags"] = "triggered_tags"
    """Marks free text, in which a trigger starts a tag."""
    triggers: Strings = Field(min_length=1)
    """Texts that commit the model to a tag. Each tag's `begin` must start with one of them."""
    excludes: Strings = Field([])
    """Strings that the free text around the tags must not contain."""

    @model_validator(mode="after")
    def _each_tag_has_a_trigger(self) -> Self:
        for tag in self.tags:
            if not tag.begin.startswith(tuple(self.triggers)):
                raise ValueError(f"no trigger is the beginning of the tag {tag.begin!r:.80}")
        return self

    def source(self, place: _Place) -> Source:
        tag, free = self._any_tag(place), place.free([*self.triggers, *self.excludes])
        if self.stop_after_first:
            return tag if self.at_least_one else Concatenation([free, Repetition(tag, 0, 1)])
        rest = [Repetition(Concatenation([free, tag])), free]
        return Concatenation([tag, *rest] if self.at_least_one else rest)


class SeparatedTags(_Tags):
    type: Literal["tags_with_separator"]
    """Marks a list of tags with no free text around them."""
    separator: str
    """The exact text between one tag and the next."""

    def source(self, place: _Place) -> Source:
        tags = tag = self._any_tag(place)
        if not self.stop_after_first:
            more = Concatenation([place.text(Text(self.separator)), tag])
            tags = Concatenation([tag, Repetition(more)])
        return Repetition(tags, int(self.at_least_one), 1)


class Dispatch(ClosedModel):
    type: Literal["dispatch"]
    """Marks free text, in which a trigger switches to another format."""
    rules: list[tuple[Annotated[str, Field(min_length=1)], "Format"]] = Field(min_length=1)
    """Pairs of a trigger text and the format that must follow it."""
    loop: bool = True
    """Whether free text resumes after a rule's format, so that more rules can apply."""
    excludes: Strings = Field([])
    """Strings that the free text must not contain."""

    def source(self, place: _Place) -> Source:
        return TriggeredTags(
            triggers=[trigger for trigger, _ in self.rules],
            tags=[TagFormat(begin=trigger, content=then, end="") for trigger, then in self.rules],
            excludes=self.excludes,
            stop_after_first=not self.loop,
        ).source(place)


Format = Annotated[
    ConstString | JsonFormat | GrammarFormat | RegexFormat | AnyText | Elements | Quantified
    | Counted | TagFormat | TriggeredTags | SeparatedTags | Dispatch,
    Field(discriminator="type"),
]  # fmt: skip


class OlderTag(ClosedModel):
    begin: str
    """The exact text that opens the tag. It must start with one of the `triggers`."""
    schema_: SchemaOrText = Field(True, alias="schema")
    """The JSON Schema that the tag's content must meet. The default allows any JSON."""
    end: str
    """The exact text that closes the tag."""

    def tag(self) -> TagFormat:
        content = JsonFormat(type="json_schema", json_schema=self.schema_)
        return TagFormat(begin=self.begin, content=content, end=self.end)


class StructuralTag(ClosedModel):
    """Free text mixed with constrained parts, by `format` or by `structures` and `triggers`."""

    type: Literal["structural_tag"] = "structural_tag"
    """Tells a structural tag from the other kinds of `response_format`."""
    format: Format | None = None
    """The shape of the whole answer, in place of the older `structures` and `triggers`."""
    structures: list[OlderTag] = Field([])
    """In the older form, the tags with JSON inside that may appear in free text."""
    triggers: Strings = Field([])
    """In the older form, the texts that commit the model to one of the `structures`."""
    at_least_one: bool = False
    """In the older form, whether the answer must begin with one of the `structures`."""

    @model_validator(mode="after")
    def _is_of_one_form(self) -> Self:
        is_older = bool(self.structures or self.triggers or self.at_least_one)
        if is_older == (self.format is not None):
            raise ValueError("a structural tag has a format, or else structures and triggers")
        self._format()
        return self

    def _format(self) -> Format:
        tags = [structure.tag() for structure in self.structures]
        older = partial(TriggeredTags, triggers=self.triggers, at_least_one=self.at_least_one)
        return self.format or older(tags=tags)

    def content(self, param: str, style: JsonStyle) -> Content:
        def source(parts: Parts) -> Source:
            return self._format().source(_Place(param, style, parts))

        return Content(param, structure=Structure("structural_tag", source))
