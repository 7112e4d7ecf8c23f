"""Writes the grammar for masks. It leaves out conditions, and counts that would be unrolled."""

import math
from functools import partial

from ...masks.lark_writer import LarkWriter, counts
from ...terms.algebra import ANY_CHAR, ANY_TEXT, EMPTY_TEXT, Term, intersect, repeat, words
from ..recogniser.cursor import MAX_MASKED_COUNT
from ..recogniser.layout import Gap, Spacing
from ..recogniser.schema import CompiledSchema
from ..recogniser.stack import shapes_of
from ..shapes.containers import ArrayShape, ObjectShape
from ..shapes.nodes import Node, Shape
from ..shapes.numbers import NumberShape
from ..shapes.scalars import ConstantShape, StringShape
from ..shapes.values import KINDS, Kind
from .members import MemberSyntax, MemberWriter
from .numbers import number_term

_MAX_MASKED_LENGTH = 2048
_MAX_PATTERN_LENGTH = 100
"""Beside a pattern, llguidance pays for a length at every step. Long ones are seldom reached."""


class MaskWriter:
    def __init__(self, schema: CompiledSchema, writer: LarkWriter) -> None:
        self._schema = schema
        self._writer = writer
        self._nodes: dict[tuple[Node, int], str | None] = {}
        self._containers: dict[tuple[Shape, int], str] = {}
        self._unwritten: list[tuple[Shape, int]] = []
        self.lost: list[tuple[Shape, int]] = []
        """Containers that have no instance, at places where no other of their kind has one."""

    def write(self, root: Node) -> str:
        start = self._root(root)
        assert start is not None
        for shape, depth in self._unwritten:  # it grows meanwhile
            spacing = self._schema.layout[depth]
            if isinstance(shape, ArrayShape):
                body = self._enclose("[", self._items(shape, spacing), "]", shape, depth)
            else:
                assert isinstance(shape, ObjectShape)
                body = self._enclose("{", self._members(shape, spacing), "}", shape, depth)
            self._writer.rule(body, self._containers[shape, depth])
        return start

    def _root(self, root: Node) -> str | None:
        return self._node(root, 0)

    def _node(self, node: Node, depth: int) -> str | None:
        """The symbol for `node`, or None if it has no instance."""
        if (node, depth) not in self._nodes:
            symbols = dict.fromkeys(self._shape(s, depth) for s in self._shapes(node, depth))
            self._nodes[node, depth] = self._writer.either(list(symbols))
        return self._nodes[node, depth]

    def _shapes(self, node: Node, depth: int) -> list[Shape]:
        """Those that have an instance."""
        shapes = [shape for kind in KINDS for shape in shapes_of(node, kind)]
        if self._schema.shortest(node, depth) is None:
            shapes = []
        elif len(shapes) > 1:
            shapes = [shape for shape in shapes if self._schema.of_shape(shape, depth)]
        for kind in (Kind.ARRAY, Kind.OBJECT):
            if all(shape.kind is not kind for shape in shapes):
                self.lost += [(shape, depth) for shape in shapes_of(node, kind)]
        return shapes

    def _shape(self, shape: Shape, depth: int) -> str:
        if isinstance(shape, ConstantShape):
            return self._writer.lexeme(words(spelling.decode() for spelling in shape.spellings))
        if isinstance(shape, NumberShape):
            return self._writer.lexeme(number_term(shape))
        if isinstance(shape, StringShape):
            return self._writer.json_string(string_term(shape))
        if (shape, depth) not in self._containers:
            self._containers[shape, depth] = self._writer.new_name()
            self._unwritten.append((shape, depth))
        return self._containers[shape, depth]

    def _gap(self, gap: Gap) -> str:
        return "" if gap.term is EMPTY_TEXT else self._writer.lexeme(gap.term)

    def _enclose(
        self, opening: str, inside: str | None, closing: str, shape: Shape, depth: int
    ) -> str:
        cursor = self._schema.open(shape, depth)
        forms = [f'"{opening}" "{closing}"'] if cursor.can_close else []
        if inside is not None:
            first, last = cursor.spacing.first, cursor.spacing.close(1, cursor.bracket)
            forms.append(f'"{opening}" {self._gap(first)} {inside} {self._gap(last)}')
        return " | ".join(forms)

    def _items(self, shape: ArrayShape, spacing: Spacing) -> str | None:
        """One item or more. It is built from the last to the first."""
        comma, depth = self._gap(spacing.comma), spacing.inner_depth
        fixed = int(min(len(shape.prefix), shape.max_size))
        items = None
        if shape.max_size > fixed and (item := self._node(shape.rest, depth)):
            least = min(max(shape.min_size - fixed - 1, 0), MAX_MASKED_COUNT)
            most = shape.max_size - fixed - 1 if shape.max_size <= MAX_MASKED_COUNT else math.inf
            items = self._writer.either(
                [f"{item} ({comma} {item}){counts(least, most)}" if most else item]
            )
        for index in reversed(range(fixed)):
            item = self._node(shape.prefix[index], depth)
            may_stop = "?" if index + 1 >= shape.min_size else ""
            items = item and self._writer.either(
                [f"{item} ({comma} {items}){may_stop}" if items else item]
            )
        return items

    def _members(self, shape: ObjectShape, spacing: Spacing) -> str | None:
        syntax = MemberSyntax(
            comma=self._gap(spacing.comma),
            key=partial(self._key, spacing),
            value=lambda node, _: self._node(node, spacing.inner_depth),
        )
        return MemberWriter(self._schema.table(shape), syntax, self._writer).write()

    def _key(self, spacing: Spacing, keys: str | Term) -> str:
        writer = self._writer
        quoted = writer.json_literal(keys) if isinstance(keys, str) else writer.json_string(keys)
        return f"{quoted} {self._gap(spacing.colon)}"


def string_term(shape: StringShape) -> Term:
    term, least, most = shape.term, shape.min_length, shape.max_length
    limit = _MAX_MASKED_LENGTH if term is ANY_TEXT else _MAX_PATTERN_LENGTH
    least = 0 if term.least >= least else min(least, limit)
    most = math.inf if term.most <= most or most > limit else most
    return intersect(term, repeat(ANY_CHAR, least, most))
