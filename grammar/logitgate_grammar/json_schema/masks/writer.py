"""Writes the grammar for masks. It leaves out conditions, and counts that would be unrolled.

`MemberWriter` lets an object's members come in any order, whatever their syntax. llguidance's rules
can carry a number of 64 bits, which here has a bit for each tracked key that is written, and above
those a count of the keys that keep their order. So the rules for keys are exact, and still grow
only with the number of keys.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from ...masks.lark_writer import LarkWriter, counts
from ...terms.algebra import ANY_CHAR, ANY_TEXT, EMPTY_TEXT, Term, intersect, negate, repeat, words
from ...work import spend
from ..recogniser.cursor import MAX_MASKED_COUNT
from ..recogniser.layout import Gap, Spacing
from ..recogniser.objects import MASK_BITS, KeyTable
from ..recogniser.schema import CompiledSchema
from ..recogniser.stack import shapes_of
from ..shapes.containers import ArrayShape, ObjectShape
from ..shapes.nodes import Node, Shape
from ..shapes.numbers import NumberShape
from ..shapes.scalars import ConstantShape, StringShape
from ..shapes.values import KINDS, Kind
from .numbers import number_term

_MAX_MASKED_LENGTH = 2048
_MAX_PATTERN_LENGTH = 100
"""Beside a pattern, llguidance pays for a length at every step. Long ones are seldom reached."""


class MemberSyntax(NamedTuple):
    comma: str
    key: Callable[[str | Term], str]
    """The symbols for one key or for any of several, up to the value."""
    value: Callable[[Node, str | None], str | None]
    """The symbol for the value under a listed key, or under others. None if it has no instance."""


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


class MemberWriter:
    def __init__(self, table: KeyTable, syntax: MemberSyntax, writer: LarkWriter) -> None:
        spend(len(table.names))
        self._table = table
        self._syntax = syntax
        self._writer = writer
        self._other = self._other_member()
        self._values = list(map(syntax.value, table.nodes, table.names))

    def write(self) -> str | None:
        """The symbol for one member or more."""
        table, comma = self._table, self._syntax.comma
        if table.is_wide:
            named = self._named_members(range(len(table.names)))
            member = self._writer.either([*named, *filter(None, [self._other])])
            return member and f"{member} ({comma} {member})*"
        if any(self._values[index] for index in table.free):
            return self._in_any_order()
        return self._in_order()

    def _in_order(self) -> str | None:
        """It is built from the last key to the first.

        `firsts` read from a key on where nothing is written yet, and `later` where something is.
        Unnamed keys may come anywhere after the last required one.
        """
        comma, other, writer = self._syntax.comma, self._other, self._writer
        others = writer.rule(f"({comma} {other})*") if other else ""
        firsts: list[str] = []
        later, required = "", set(self._table.shape.required)
        for name, value in zip(reversed(self._table.names), reversed(self._values), strict=True):
            if value is None:
                continue
            member = f"{self._syntax.key(name)} {value} {others} {later}"
            if name in required:
                firsts, later, others = [member], writer.rule(f"{comma} {member}"), ""
            else:
                firsts.append(member)
                later = writer.rule(f"{comma} {member} | {later}")
        return writer.either([*firsts, f"{other} {others} {later}"] if others else firsts)

    def _in_any_order(self) -> str:
        table, comma, writer = self._table, self._syntax.comma, self._writer
        free = sorted(table.free)
        tracked = [index for index in free if table.tracked >> index & 1]
        leading = self._each(range(table.lead))  # once each, before all the rest
        required = self._each(i for i in tracked if table.free_required >> i & 1)  # once, anywhere
        # At most once, anywhere.
        optional = self._each(i for i in tracked if not table.free_required >> i & 1)
        ordered = self._each(table.ordered[table.lead :])  # once each, in this order
        # Anywhere, and as often as the recogniser lets them.
        untracked = self._named_members(index for index in free if index not in tracked)

        some, rest = writer.new_name(), writer.new_name()
        bits = len(required) + len(optional)
        counter = f"[{bits}:{MASK_BITS}]"
        is_past_ordered = f"eq({counter}, {len(ordered)})" if ordered else None
        options = [
            f"{each} {rest}::set_bit({bit}) %if bit_clear({bit})"
            for bit, each in enumerate(required + optional)
        ]
        for count, each in enumerate(ordered):
            options.append(f"{each} {rest}::incr({counter}) %if eq({counter}, {count})")
        options += [f"{each} {rest}::_" for each in untracked]
        if self._other:  # any number of times, after the ordered ones
            options.append(_when(f"{self._other} {rest}::_", is_past_ordered))
        writer.rule(" | ".join(options), f"{some}::_")

        end = _when('""', _all_set(len(required), is_past_ordered))
        # Without this, masks would allow a comma after the last key.
        has_room = None if untracked or self._other else f"not({_all_set(bits, is_past_ordered)})"
        writer.rule(f"{end} | {_when(f'{comma} {some}::_', has_room)}", f"{rest}::_")
        return f"{f' {comma} '.join(leading)} {rest}::0x0" if leading else f"{some}::0x0"

    def _each(self, indices: Iterable[int]) -> list[str]:
        names, values = self._table.names, self._values
        return [f"{self._syntax.key(names[i])} {values[i]}" for i in indices if values[i]]

    def _named_members(self, indices: Iterable[int]) -> list[str]:
        """The keys that share a kind of value make one lexeme."""
        names: dict[str, list[str]] = {}
        for index in indices:
            if value := self._values[index]:
                names.setdefault(value, []).append(self._table.names[index])
        return [f"{self._syntax.key(words(keys))} {value}" for value, keys in names.items()]

    def _other_member(self) -> str | None:
        members, names = [], self._table.names
        for keys, node in self._table.regions:
            if value := self._syntax.value(node, None):
                named = names if keys is ANY_TEXT else filter(keys.matches, names)
                members.append(f"{self._syntax.key(intersect(keys, negate(words(named))))} {value}")
        return self._writer.either(members)


def _all_set(count: int, besides: str | None) -> str | None:
    if not count:
        return besides
    return f"and(is_ones([0:{count}]), {besides})" if besides else f"is_ones([0:{count}])"


def _when(option: str, condition: str | None) -> str:
    return f"{option} %if {condition}" if condition else option
