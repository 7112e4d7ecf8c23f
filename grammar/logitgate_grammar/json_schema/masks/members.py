"""The grammar for masks of an object's members, in any order and whatever their syntax.

llguidance's rules can carry a number of 64 bits. Here it has a bit for each tracked key that is
written, and above those a count of the keys that keep their order. So the grammar is exact, and
still grows only with the number of keys.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...masks.lark_writer import LarkWriter
from ...terms.algebra import ANY_TEXT, Term, intersect, negate, words
from ...work import spend
from ..recogniser.keys import MASK_BITS, KeyTable
from ..shapes.nodes import Node


class MemberSyntax(NamedTuple):
    comma: str
    key: Callable[[str | Term], str]
    """The symbols for one key or for any of several, up to the value."""
    value: Callable[[Node, str | None], str | None]
    """The symbol for the value under a listed key, or under others. None if it has no instance."""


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
