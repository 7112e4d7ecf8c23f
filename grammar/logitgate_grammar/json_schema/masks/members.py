"""The grammar for masks of an object's members, whatever syntax each one is written in."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...masks.lark_writer import LarkWriter
from ...terms.algebra import ANY_TEXT, Term, intersect, negate, words
from ...work import spend
from ..recogniser.keys import KeyTable
from ..shapes.nodes import Node
from .orders import Members, write_unordered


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
