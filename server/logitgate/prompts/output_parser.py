"""Sorts a composed answer's text into content, reasoning, calls and slots, as it is written."""

import json
import re
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from logitgate.core.generation import Call, Channel, Value
from logitgate.core.parts import Part, Parts
from logitgate_grammar import Piece, Vocabulary
from logitgate_grammar.arguments.transcriber import Transcriber
from logitgate_grammar.composed.parts import PartCutter, Span
from logitgate_grammar.pointers import json_pointer

_WHOLE_ESCAPES = re.compile(r'(?:[^"\\]|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u\w{4}\\u\w{4})*')
_MARKERS = re.compile("[\ud800-\udfff]")


@dataclass(eq=False)
class WrittenPart:
    """One part of an answer, as far as it has got."""

    part: Part | None
    start: int = 0
    """In bytes."""
    is_value: bool = True
    """Whether it is under a constraint of the caller's."""
    transcriber: Transcriber | None = None
    pieces: list[str] = field(default_factory=list)
    """With their special tokens."""
    transcript: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return _MARKERS.sub("", "".join(self.pieces))

    @property
    def value(self) -> str:
        """The text as the caller gets it."""
        return "".join(self.transcript) if self.transcriber else self.text


class Sorted(NamedTuple):
    channel: Channel | None
    """None for text that the reply leaves out."""
    text: str
    of: WrittenPart | None = None
    values: tuple[Value, ...] = ()


class OutputParser:
    def __init__(self, parts: Parts, vocabulary: Vocabulary) -> None:
        self._parts = parts
        self._vocabulary = vocabulary
        self._cutter = PartCutter(keeps_markers=True)
        self._spans: list[Span] = []
        self._written: list[WrittenPart] = []
        self._calls: list[Call] = []
        self._named_call: Part | None = None
        self._escaped = ""
        self._is_cut_off = False

    def expect(self, spans: Iterable[Span]) -> None:
        self._spans += spans

    def read(self, data: bytes) -> list[Sorted]:
        pieces, self._spans = self._cutter.read(data, self._spans), []
        return [each for piece in pieces for each in self._sort(piece)]

    def finish(self, is_cut_off: bool, met_budget: bool = False) -> list[Sorted]:
        self._is_cut_off = is_cut_off
        rest = [each for piece in self._cutter.finish() for each in self._sort(piece)]
        if met_budget and self.part and self.part.is_free:
            # It was held back as what may begin a call, and the model had no room to show that.
            return [Sorted(None, each.text) for each in rest]
        return rest if is_cut_off else rest + self._close(None)

    @property
    def part(self) -> Part | None:
        """The one that the last text went to."""
        return self._written[-1].part if self._written else None

    @property
    def complete_calls(self) -> int:
        in_arguments = self.part is not None and self.part.role == "arguments"
        return len(self._calls) - (self._is_cut_off and in_arguments)

    @property
    def slots(self) -> dict[str, Any] | None:
        """A slot that was cut off, or never reached, has no value."""
        parts = [p for p in self._parts.by_name.values() if p.role == "content" and p.label]
        begun = [parts.index(w.part) for w in self._written if w.part in parts]
        passed = max(begun, default=0) if self._is_cut_off else len(parts)
        values: dict[str, Any] = {
            str(part.label): "" if index < passed else None for index, part in enumerate(parts)
        }
        for written in self._ended:
            if (part := written.part) and part.role == "content" and part.label:
                values[part.label] = json.loads(written.text) if part.json else written.text
        return values if self._parts.kind == "template" else None

    def ended_parts(self) -> Iterator[tuple[str, WrittenPart]]:
        """Pointers go into `slots`, or with several calls into the list of their arguments."""
        calls = 0
        for written in self._ended:
            if (part := written.part) and part.role == "arguments":
                yield json_pointer(calls) * (self.complete_calls > 1), written
                calls += 1
            else:
                yield json_pointer(part.label) if part and part.label else "", written

    def _is_value(self, part: Part) -> bool:
        if part.role != "content":
            return part.role == "arguments"
        return bool(part.label) if self._parts.kind == "template" else not part.is_free

    def content_offset(self, offset: int) -> int:
        """How much content there is in the answer's first `offset` characters."""
        content = 0
        for written in self._written:
            length = min(len(written.text), offset)
            offset -= length
            content += length if written.part and written.part.role == "content" else 0
        return content

    @property
    def _ended(self) -> list[WrittenPart]:
        return self._written[:-1] if self._is_cut_off else self._written

    def _sort(self, piece: Piece) -> list[Sorted]:
        part = self._parts.by_name.get(piece.name or "")
        earlier = self._close(part) if piece.opens else []
        if piece.opens:
            self._open(part)
        text = piece.text if piece.text.isascii() else _MARKERS.sub("", piece.text)
        (written := self._written[-1]).pieces.append(piece.text)
        if part and part.role == "call":
            self._named_call = part
        if part is None or part.role in ("call", "syntax"):
            return [*earlier, Sorted(None, text)]
        if part.role == "arguments":
            return [*earlier, Sorted(self._calls[-1], self._arguments(part, piece, text), written)]
        return [*earlier, Sorted(part.role, text, written)]

    def _open(self, part: Part | None) -> None:
        transcriber = Transcriber(part.syntax, self._vocabulary) if part and part.syntax else None
        start = sum(last.start + len(last.text.encode()) for last in self._written[-1:])
        self._written.append(
            WrittenPart(part, start, bool(part and self._is_value(part)), transcriber)
        )

    def _close(self, following: Part | None) -> list[Sorted]:
        """What is left to say of the part that has ended."""
        named, begun = self._named_call, self._begin_call()
        if named and not (following and following.role == "arguments"):  # they took no text
            self._open(self._parts.by_name[f"arguments:{named.label}"])
        elif named or not self._written:
            return begun
        if (written := self._written[-1]).transcriber is None:
            return begun
        written.transcript.append(written.transcriber.finish())
        return [*begun, Sorted(self._calls[-1], written.transcript[-1], written)]

    def _arguments(self, part: Part, piece: Piece, text: str) -> str:
        if (written := self._written[-1]).transcriber:
            written.transcript.append(written.transcriber.read(piece.text))
            return written.transcript[-1]
        return self._unquote(piece) if part.is_custom and part.json else text

    def _begin_call(self) -> list[Sorted]:
        """A call is announced only once its name is written out."""
        part, self._named_call = self._named_call, None
        if part is None:
            return []
        id_ = f"call_{uuid.uuid4().hex[:24]}"
        self._calls.append(Call(len(self._calls), id_, str(part.label), part.is_custom))
        return [Sorted(self._calls[-1], "")]

    def _unquote(self, piece: Piece) -> str:
        self._escaped = piece.text[1:] if piece.opens else self._escaped + piece.text
        whole = _WHOLE_ESCAPES.match(self._escaped)
        assert whole is not None
        self._escaped = self._escaped[whole.end() :]
        return str(json.loads(f'"{whole[0]}"'))
