"""Puts an answer's one constraint together: healed text or thinking, then content or calls.

The content may be a template with slots. Healing has the model write the prompt's end again, so
that a prompt that ends in `http:` does not rule out the token `://`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from logitgate.core.generation import Generation
from logitgate.core.parts import Part, Parts, as_json, kind_of, with_inline_json
from logitgate.errors import RequestError
from logitgate.prompts.families.formats import CallFormat, spell
from logitgate.prompts.families.registry import GENERIC_CALLS
from logitgate.prompts.reasoning import Thinking
from logitgate.prompts.tools import Calls, ToolUse
from logitgate_grammar import (
    Alternatives,
    Choice,
    Concatenation,
    FreeText,
    Repetition,
    Source,
    SqlQuery,
    Text,
    Vocabulary,
)
from logitgate_grammar.tokens.vocabulary import Trie

_MAX_TOKENS = 4


@dataclass(frozen=True)
class Healing:
    """The end of a prompt, which the model writes again as the beginning of its answer."""

    text: str
    tokens: int


def heal(prompt: tuple[int, ...], written: str, vocabulary: Vocabulary) -> Healing | None:
    """The longest end of `written` that some token continues. `prompt` ends with that text."""
    data, ending, healing = written.encode(), b"", None
    for count in range(1, min(_MAX_TOKENS, len(prompt) - 1) + 1):
        spelled = vocabulary.token_bytes(prompt[-count])
        ending = spelled + ending
        if not spelled or not data.endswith(ending):  # a special token, or the template's text
            break
        starts_a_character = ending[0] & 0xC0 != 0x80
        if starts_a_character and _is_continued(ending, vocabulary.trie):
            text = ending.decode()
            healing = Healing(text, count) if all(c in vocabulary.alphabet for c in text) else None
    return healing


def _is_continued(data: bytes, trie: Trie) -> bool:
    """Whether a longer token begins with `data`."""
    node = 0
    for byte in data:
        first = trie.first_child[node]
        children = trie.byte[first : first + trie.fanout[node]].tolist()
        if byte not in children:
            return False
        node = first + children.index(byte)
    return bool(trie.fanout[node])


@dataclass(frozen=True)
class Slot:
    name: str
    param: str
    source: Source | None = None
    """None for free text."""
    stop: tuple[str, ...] = ()
    max_tokens: int | None = None


Template = tuple[str | Slot, ...]


def template_source(template: Template, parts: Parts) -> Source:
    """Fixed text with named slots, as one constraint."""
    sources: list[Source] = []
    for index, item in enumerate(template):
        if isinstance(item, str):
            sources.append(parts.add(Text(item), Part("content")))
            parts.given.append(("template", Text(item)))
            continue
        part = Part("content", item.name, as_json(item.source), max_tokens=item.max_tokens)
        if item.source is None:
            stops, ending = _stops(item, template[index + 1 :])
            sources += [parts.add(FreeText(without=stops), part), Choice(ending)]
        else:
            sources.append(parts.add(item.source, part))
            parts.given.append((item.param, item.source))
    return Concatenation(sources)


def _stops(slot: Slot, rest: Sequence[str | Slot]) -> tuple[tuple[str, ...], list[str]]:
    """What free text lacks, and what the model writes to end it, which the reply leaves out."""
    following = next((item for item in rest if item != ""), None)
    if following is None:
        return slot.stop, ["", *slot.stop]
    if isinstance(following, Slot):
        if not slot.stop:
            message = (
                f"The slot {slot.name!r} is free text before another slot, so it needs a stop."
            )
            raise RequestError(message, param=f"{slot.param}.stop")
        return slot.stop, list(slot.stop)
    stops = slot.stop or ("\n" if following.startswith("\n") else following,)
    return stops, ["" if following.startswith(stop) else stop for stop in stops]


@dataclass(frozen=True)
class Structure:
    """Content that has parts of its own."""

    kind: Literal["template", "structural_tag"]
    source: Callable[[Parts], Source]
    slots: tuple[Source | None, ...] = ()


@dataclass(frozen=True)
class Content:
    """What the caller wants the content to be. By default it is free."""

    param: str | None = None
    source: Source | None = None
    structure: Structure | None = None
    """In place of a source."""
    name: str | None = None
    description: str | None = None

    @property
    def tables(self) -> list[str]:
        """Of each SQL query in it."""
        sources = dict.fromkeys(
            each
            for each in (self.source, *(self.structure.slots if self.structure else ()))
            if isinstance(each, SqlQuery)
        )
        return [each.tables.strip() for each in sources if not each.takes_any_name]


@dataclass(frozen=True)
class Composition:
    content: Content
    healing: Healing | None = None
    thinking: Thinking | None = None
    tools: ToolUse | None = None
    call_format: CallFormat = GENERIC_CALLS
    content_opening: Source | None = None
    """What the model's family writes before content, and not before calls."""

    def apply(self, generation: Generation) -> Generation:
        """Raises RequestError."""
        param = self.content.param or ("tools" if self.tools else None)
        params = replace(generation.params, constraint=param)
        generation = replace(generation, params=params, schema_name=self.content.name)
        around = self.healing or self.thinking or self.tools or self.content_opening
        if not (around or self.content.structure or with_inline_json(self.content.source)):
            return replace(generation, source=self.content.source)
        healing = self.healing or Healing("", 0)
        parts = Parts(self._kind, healed_text=healing.text, healed_tokens=healing.tokens)
        thinking = [self.thinking.source(parts, self._unthinkable)] if self.thinking else []
        source = Concatenation([Text(healing.text), *thinking, self._answer(parts)])
        if self.tools:
            dispensable = {t.param: t.name for t in self.tools.allowed if t.is_dispensable}
            parts = replace(parts, dispensable=dispensable)
        if self.tools and (content := self.content.source):
            if self.tools.mode == "required":
                parts = replace(parts, unused=((str(param), content),))
            else:
                answered = Concatenation([Text(healing.text), *thinking, self._framed(content)])
                parts = replace(parts, without_calls=answered)
        prompt = generation.prompt[: len(generation.prompt) - healing.tokens]
        return replace(generation, prompt=prompt, source=source, parts=parts)

    @property
    def _unthinkable(self) -> tuple[str, ...]:
        format_ = self.call_format
        return format_.triggers[:1] if self.tools and format_.interrupts_thoughts else ()

    @property
    def _kind(self) -> str:
        if self.tools:
            return "tools"
        structure = self.content.structure
        return structure.kind if structure else kind_of(self.content.source)

    def _answer(self, parts: Parts) -> Source:
        if self.tools is None:
            return self._framed(self._content(parts))
        if structure := self.content.structure:
            message = f"A request takes a {structure.kind} or tools, not both."
            raise RequestError(message, param=self.content.param)
        format_, is_required = self.call_format, self.tools.mode == "required"
        beside_json = not is_required and as_json(self.content.source) is not None
        calls = Calls(format_, parts, beside_json).source(self.tools)
        if is_required:
            return calls
        if self.content.source:
            return Alternatives([calls, self._framed(self._content(parts))])
        if not format_.follows_text:
            free = self._free(parts, not_starting_with=format_.triggers)
            return Alternatives([calls, self._framed(free)])
        free = self._free(parts, without=format_.triggers)
        return Concatenation([self._framed(free), Repetition(calls, 0, 1)])

    def _framed(self, content: Source) -> Source:
        closing = self._content_closings and spell([*self._content_closings, ""], ())
        pieces = [piece for piece in (self.content_opening, content, closing) if piece]
        return Concatenation(pieces) if len(pieces) > 1 else content

    @property
    def _content_closings(self) -> tuple[str, ...]:
        closing = self.thinking and self.thinking.format.answer_closing
        return (closing,) if closing else ()

    def _content(self, parts: Parts) -> Source:
        content = self.content
        if content.structure:
            return content.structure.source(parts)
        if content.source is None:
            return self._free(parts)
        parts.given.append((str(content.param), content.source))
        return parts.add(content.source, Part("content", json=as_json(content.source)))

    def _free(
        self,
        parts: Parts,
        without: tuple[str, ...] = (),
        not_starting_with: tuple[str, ...] = (),
    ) -> Source:
        if self.thinking and not self.content_opening:
            not_starting_with = (*not_starting_with, *self.thinking.beginnings)
        text = FreeText((*without, *self._content_closings), not_starting_with)
        return parts.add(text, Part("content", is_free=True))
