"""Fixed text with named slots, as one constraint."""

from collections.abc import Sequence
from dataclasses import dataclass

from logitgate.core.parts import Part, Parts, as_json
from logitgate.errors import RequestError
from logitgate_grammar import Choice, Concatenation, FreeText, Source, Text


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
