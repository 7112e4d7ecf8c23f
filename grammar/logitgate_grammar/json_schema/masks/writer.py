"""Writes the grammar for masks. It leaves out conditions, and counts that would be unrolled."""

import math
from collections.abc import Iterable

from ...masks.lark_writer import LarkWriter, counts
from ...terms.algebra import ANY_CHAR, ANY_TEXT, EMPTY_TEXT, Term, intersect, negate, repeat, words
from ...work import spend
from ..recogniser.cursor import MAX_MASKED_COUNT
from ..recogniser.keys import KeyTable
from ..recogniser.layout import Gap, Spacing
from ..recogniser.schema import CompiledSchema
from ..recogniser.stack import shapes_of
from ..shapes.containers import ArrayShape, ObjectShape
from ..shapes.nodes import Node, Shape
from ..shapes.numbers import NumberShape
from ..shapes.scalars import ConstantShape, StringShape
from ..shapes.values import Kind
from .numbers import number_term
from .orders import Members, write_unordered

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
        start = self._node(root, 0)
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

    def _node(self, node: Node, depth: int) -> str | None:
        """The symbol for `node`, or None if it has no instance."""
        if (node, depth) not in self._nodes:
            schema = self._schema
            shapes = [shape for kind in Kind for shape in shapes_of(node, kind)]
            if schema.shortest(node, depth) is None:
                shapes = []
            elif len(shapes) > 1:
                shapes = [shape for shape in shapes if schema.of_shape(shape, depth)]
            for kind in (Kind.ARRAY, Kind.OBJECT):
                if all(shape.kind is not kind for shape in shapes):
                    self.lost += [(shape, depth) for shape in shapes_of(node, kind)]
            symbols = list(dict.fromkeys(self._shape(shape, depth) for shape in shapes))
            self._nodes[node, depth] = self._either(symbols)
        return self._nodes[node, depth]

    def _either(self, options: list[str]) -> str | None:
        if len(options) == 1 and " " not in options[0]:
            return options[0]
        return self._writer.rule(" | ".join(options)) if options else None

    def _shape(self, shape: Shape, depth: int) -> str:
        if isinstance(shape, ConstantShape):
            return self._writer.lexeme(words(spelling.decode() for spelling in shape.spellings))
        if isinstance(shape, NumberShape):
            return self._writer.lexeme(number_term(shape))
        if isinstance(shape, StringShape):
            return self._writer.json_string(_string_term(shape))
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
            items = self._either(
                [f"{item} ({comma} {item}){counts(least, most)}" if most else item]
            )
        for index in reversed(range(fixed)):
            item = self._node(shape.prefix[index], depth)
            may_stop = "?" if index + 1 >= shape.min_size else ""
            items = item and self._either(
                [f"{item} ({comma} {items}){may_stop}" if items else item]
            )
        return items

    def _members(self, shape: ObjectShape, spacing: Spacing) -> str | None:
        """One member or more."""
        table, comma = self._schema.table(shape), self._gap(spacing.comma)
        spend(len(table.names))
        other = self._other_member(shape, spacing)
        if table.is_wide:
            named = self._named_members(table, range(len(table.names)), spacing)
            member = self._either([*named, *filter(None, [other])])
            return member and f"{member} ({comma} {member})*"
        if any(self._node(table.nodes[index], spacing.inner_depth) for index in sorted(table.free)):
            return write_unordered(self._by_order(table, other, spacing), comma, self._writer)
        return self._in_order(table, other, spacing)

    def _in_order(self, table: KeyTable, other: str | None, spacing: Spacing) -> str | None:
        """It is built from the last key to the first.

        `firsts` read from a key on where nothing is written yet, and `later` where something is.
        Unnamed keys may come anywhere after the last required one.
        """
        comma = self._gap(spacing.comma)
        others = self._writer.rule(f"({comma} {other})*") if other else ""
        firsts: list[str] = []
        later, required = "", set(table.shape.required)
        for name, node in zip(reversed(table.names), reversed(table.nodes), strict=True):
            if (value := self._node(node, spacing.inner_depth)) is None:
                continue
            key = f"{self._writer.json_literal(name)} {self._gap(spacing.colon)}"
            member = f"{key} {value} {others} {later}"
            if name in required:
                firsts, later, others = [member], self._writer.rule(f"{comma} {member}"), ""
            else:
                firsts.append(member)
                later = self._writer.rule(f"{comma} {member} | {later}")
        return self._either([*firsts, f"{other} {others} {later}"] if others else firsts)

    def _by_order(self, table: KeyTable, other: str | None, spacing: Spacing) -> Members:
        def each(indices: Iterable[int]) -> list[str]:
            colon, key = self._gap(spacing.colon), self._writer.json_literal
            values = ((i, self._node(table.nodes[i], spacing.inner_depth)) for i in indices)
            return [f"{key(table.names[i])} {colon} {value}" for i, value in values if value]

        free = sorted(table.free)
        tracked = [index for index in free if table.tracked >> index & 1]
        return Members(
            required=each(index for index in tracked if table.free_required >> index & 1),
            optional=each(index for index in tracked if not table.free_required >> index & 1),
            ordered=each(table.ordered),
            untracked=self._named_members(table, (i for i in free if i not in tracked), spacing),
            other=other,
        )

    def _named_members(
        self, table: KeyTable, indices: Iterable[int], spacing: Spacing
    ) -> list[str]:
        """The keys that share a kind of value make one lexeme."""
        names: dict[str, list[str]] = {}
        for index in indices:
            if value := self._node(table.nodes[index], spacing.inner_depth):
                names.setdefault(value, []).append(table.names[index])
        colon, string = self._gap(spacing.colon), self._writer.json_string
        return [f"{string(words(keys))} {colon} {value}" for value, keys in names.items()]

    def _other_member(self, shape: ObjectShape, spacing: Spacing) -> str | None:
        table, colon = self._schema.table(shape), self._gap(spacing.colon)
        members = []
        for keys, node in table.regions:
            if value := self._node(node, spacing.inner_depth):
                named = table.names if keys is ANY_TEXT else filter(keys.matches, table.names)
                unnamed = intersect(keys, negate(words(named)))
                members.append(f"{self._writer.json_string(unnamed)} {colon} {value}")
        return self._either(members)


def _string_term(shape: StringShape) -> Term:
    term, least, most = shape.term, shape.min_length, shape.max_length
    limit = _MAX_MASKED_LENGTH if term is ANY_TEXT else _MAX_PATTERN_LENGTH
    least = 0 if term.least >= least else min(least, limit)
    most = math.inf if term.most <= most or most > limit else most
    return intersect(term, repeat(ANY_CHAR, least, most))
