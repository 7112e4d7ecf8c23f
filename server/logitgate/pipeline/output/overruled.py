"""Says which of the caller's values each conflict is about: the content, a slot or a call's."""

from collections.abc import Iterable

from logitgate.core.generation import Overruled
from logitgate.core.parts import Parts
from logitgate.errors import OverruledError
from logitgate.workers.messages import Notes
from logitgate_grammar.decoding.interface import Conflict

_LONGEST_SHOWN = 80


class Overrulings:
    """Follows one answer. It goes by the engine's notes, which are ahead of the streamed text."""

    def __init__(self, parts: Parts | None) -> None:
        self._parts = parts.by_name if parts else {}
        self._divided = 0
        self._call_starts: list[int] = []
        self.tools: list[str] = []
        """The name in each call so far."""
        self.found: list[Overruled] = []
        self.declined: list[Overruled] = []
        """Values of the input that the constraint can neither hold nor leave out."""

    def add(self, notes: Notes) -> None:
        for span in notes.spans:
            part = self._parts.get(span.name or "")
            if span.opens and part and part.role == "call":
                self._call_starts.append(self._divided)
                self.tools.append(str(part.label))
            self._divided += span.length
        self.found += self._placed(notes.conflicts)
        self.declined += self._placed(notes.declined)

    def _placed(self, conflicts: Iterable[Conflict]) -> Iterable[Overruled]:
        for pointer, keyword, wanted, name, offset in conflicts:
            part = self._parts.get(name or "")
            if part and part.role == "arguments":
                call = max(sum(start <= offset for start in self._call_starts) - 1, 0)
                yield Overruled(pointer, keyword, wanted, tool_call=call)
            elif (part and part.role == "content") or not self._parts:  # a tag or an id is no value
                yield Overruled(pointer, keyword, wanted, slot=part.label if part else None)


def as_error(overruled: Overruled, is_declined: bool) -> OverruledError:
    places = [
        overruled.pointer,
        overruled.slot and f"the slot {overruled.slot!r}",
        None if overruled.tool_call is None else f"tool call {overruled.tool_call}",
    ]
    place = " in ".join(filter(None, places)) or "the answer"
    keyword, wanted = overruled.keyword, overruled.wanted
    shown = wanted if len(wanted) <= _LONGEST_SHOWN else f"…{wanted[-_LONGEST_SHOWN:]}"
    message = f"The model wanted {shown!r} for {place}, which {keyword} forbids."
    if is_declined:
        message = (
            f"The input has {shown!r} for {place}, which {keyword} forbids. Widen {keyword}, or "
            'allow null there. With on_conflict "force", the model picks another value.'
        )
    return OverruledError(message, overruled.fields())
