"""What is known of each value of an answer: its confidence, and in a stream the value itself."""

import json
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from logitgate.core.generation import Call, Overruled, Value
from logitgate.pipeline.output.json_scanner import JsonScanner, JsonValue, leaves
from logitgate.pipeline.output.quotes import QuoteFinder
from logitgate.prompts.output_parser import Sorted, WrittenPart
from logitgate_grammar.decoding.interface import Origin


class Confidence:
    def __init__(self) -> None:
        self._ends: list[int] = []  # of each token's text
        self._chances: dict[int, float] = {}
        self._origins: list[Origin] = []

    def add(
        self,
        pieces: Iterable[bytes],
        chances: Iterable[tuple[int, float]],
        origins: Iterable[Origin],
    ) -> None:
        for piece in pieces:
            self._ends.append(len(piece) + (self._ends[-1] if self._ends else 0))
        self._chances.update(chances)
        self._origins += origins

    def of(self, parts: Iterable[tuple[str, WrittenPart]]) -> dict[str, float]:
        """Only the next byte says that a number or a plain text ends, so that counts too."""
        found: dict[str, float] = {}
        for pointer, written in parts:
            if not (written.part and written.is_value):
                continue
            start, text = written.start, written.value.encode()
            if written.part.json:
                found |= {pointer + at.pointer: self.of_leaf(at, written) for at in leaves(text)}
            else:
                found[pointer] = self._between(start, start + len(text) + 1)
        return found

    def of_leaf(self, leaf: JsonValue, written: WrittenPart) -> float:
        """Of the bytes in the answer that say what it is."""
        offsets = (written.transcriber and written.transcriber.offsets) or range(leaf.end)
        end = offsets[leaf.end - 1] + 1 + leaf.text[-1:].isdigit()
        return self._between(written.start + offsets[leaf.start], written.start + end)

    def _between(self, start: int, end: int) -> float:
        """Past the last byte comes the end token. What the budget chose, the model did not mean."""
        # A special token has no bytes, and ends a number as well as the next byte does.
        last = min(bisect_left(self._ends, end), bisect_left(self._ends, end - 1) + 1)
        tokens = range(bisect_right(self._ends, start), last + 1)
        if "budget" in self._origins[tokens.start : tokens.stop]:
            return 0.0
        return float(f"{math.prod(self._chances.get(token, 1) for token in tokens):.4g}")


@dataclass
class ValueStream:
    """Follows one answer's text, which is never taken back."""

    confidence: Confidence | None
    overruled: Sequence[Overruled]
    """It and `confidence` grow with the answer."""
    quotes: QuoteFinder | None
    _open: "_OpenValue | None" = None

    def read(self, piece: Sorted) -> list[Sorted]:
        """The piece with the values that it completes, after the end of an earlier part."""
        ended = self.end() if self._open and self._open.piece.of is not piece.of else []
        if not (piece.of and piece.of.is_value):
            return [*ended, piece]
        self._open = opened = self._open or _OpenValue(piece)
        values = tuple(self._described(each, opened) for each in opened.read(piece.text))
        return [*ended, piece._replace(values=values)]

    def end(self) -> list[Sorted]:
        """A part's root waits for this, since the budget can cut a call off at its last brace."""
        if (opened := self._open) is None:
            return []
        self._open = None
        return [opened.piece._replace(text="", values=(self._described(opened.root(), opened),))]

    def _described(self, found: JsonValue, opened: "_OpenValue") -> Value:
        written, channel = opened.written, opened.piece.channel
        call = channel.number if isinstance(channel, Call) else None
        slot = None if call is not None else opened.part.label
        place = found.pointer, slot, call
        reports = (o for o in self.overruled if (o.pointer, o.slot, o.tool_call) == place)
        parsed = json.loads(found.text) if opened.schema else found.text.decode()
        value = Value(found.pointer, parsed, slot, call, overruled=next(reports, None))
        if self.confidence and not opened.schema:
            value = replace(value, confidence=self.confidence.of([("", written)])[""])
        elif self.confidence and found.is_leaf:
            value = replace(value, confidence=self.confidence.of_leaf(found, written))
        if self.quotes and opened.schema and found.is_leaf:
            value = replace(value, quote=self.quotes.find(opened.schema.schema, found, written))
        return value


class _OpenValue:
    """A part that is being written."""

    def __init__(self, piece: Sorted) -> None:
        assert piece.of and piece.of.part
        self.piece, self.written, self.part = piece, piece.of, piece.of.part
        self.schema = None if self.part.is_custom else self.part.json
        self._scanner = JsonScanner()
        self._plain = b""
        self._root: JsonValue | None = None

    def read(self, text: str) -> Iterator[JsonValue]:
        if self.schema is None:
            self._plain += text.encode()
            return
        for found in self._scanner.read(text.encode()):
            if found.pointer:
                yield found
            else:
                self._root = found

    def root(self) -> JsonValue:
        if self.schema is None:
            return JsonValue("", self._plain, 0, len(self._plain), is_leaf=True)
        return self._root or next(self._scanner.read(b"", is_last=True))
