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


class Members(NamedTuple):
    """The rules of an object's members, by when each may be written."""

    leading: list[str]  # once each, before all the rest
    required: list[str]  # once, anywhere
    optional: list[str]  # at most once, anywhere
    ordered: list[str]  # once each, in this order
    untracked: list[str]  # anywhere, and as often as the recogniser lets them
    other: str | None  # any number of times, after the ordered ones


def write_unordered(members: Members, comma: str, writer: LarkWriter) -> str:
    """The symbol for one member or more."""
    some, rest = writer.new_name(), writer.new_name()
    writer.rule(" | ".join(_next_members(members, rest)), f"{some}::_")
    end, go_on = _when('""', _completion(members)), _when(f"{comma} {some}::_", _room(members))
    writer.rule(f"{end} | {go_on}", f"{rest}::_")
    leading = f" {comma} ".join(members.leading)
    return f"{leading} {rest}::0x0" if leading else f"{some}::0x0"


def _next_members(members: Members, rest: str) -> list[str]:
    tracked, counter = enumerate(members.required + members.optional), _counter(members)
    options = [f"{each} {rest}::set_bit({bit}) %if bit_clear({bit})" for bit, each in tracked]
    for count, each in enumerate(members.ordered):
        options.append(f"{each} {rest}::incr({counter}) %if eq({counter}, {count})")
    options += [f"{each} {rest}::_" for each in members.untracked]
    if members.other:
        options.append(_when(f"{members.other} {rest}::_", _past_ordered(members)))
    return options


def _counter(members: Members) -> str:
    return f"[{len(members.required) + len(members.optional)}:{MASK_BITS}]"


def _past_ordered(members: Members) -> str | None:
    return f"eq({_counter(members)}, {len(members.ordered)})" if members.ordered else None


def _completion(members: Members) -> str | None:
    return _both(_all_set(len(members.required)), _past_ordered(members))


def _room(members: Members) -> str | None:
    """Without this, masks would allow a comma after the last key."""
    if members.untracked or members.other:
        return None
    tracked = len(members.required) + len(members.optional)
    return f"not({_both(_all_set(tracked), _past_ordered(members))})"


def _all_set(count: int) -> str | None:
    return f"is_ones([0:{count}])" if count else None


def _both(first: str | None, second: str | None) -> str | None:
    return f"and({first}, {second})" if first and second else first or second


def _when(option: str, condition: str | None) -> str:
    return f"{option} %if {condition}" if condition else option


class MemberSyntax(NamedTuple):
    comma: str
    key: Callable[[str | Term], str]
    """The symbols for one key or for any of several, up to the value."""
    value: Callable[[Node, str | None], str | None]
    """The symbol for the value under a listed key, or under others. None if it has no instance."""


def write_members(table: KeyTable, syntax: MemberSyntax, writer: LarkWriter) -> str | None:
    """The symbol for one member or more."""
    spend(len(table.names))
    return _MemberWriter(table, syntax, writer).write()


class _MemberWriter:
    def __init__(self, table: KeyTable, syntax: MemberSyntax, writer: LarkWriter) -> None:
        self._table = table
        self._syntax = syntax
        self._writer = writer
        self._other = self._other_member()
        self._values = list(map(syntax.value, table.nodes, table.names))

    def write(self) -> str | None:
        table, comma = self._table, self._syntax.comma
        if table.is_wide:
            named = self._named_members(range(len(table.names)))
            member = self._writer.either([*named, *filter(None, [self._other])])
            return member and f"{member} ({comma} {member})*"
        if any(self._values[index] for index in table.free):
            return write_unordered(self._by_order(), comma, self._writer)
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

    def _by_order(self) -> Members:
        table, values = self._table, self._values

        def each(indices: Iterable[int]) -> list[str]:
            return [f"{self._syntax.key(table.names[i])} {values[i]}" for i in indices if values[i]]

        free = sorted(table.free)
        tracked = [index for index in free if table.tracked >> index & 1]
        return Members(
            leading=each(range(table.lead)),
            required=each(index for index in tracked if table.free_required >> index & 1),
            optional=each(index for index in tracked if not table.free_required >> index & 1),
            ordered=each(table.ordered[table.lead :]),
            untracked=self._named_members(index for index in free if index not in tracked),
            other=self._other,
        )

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
