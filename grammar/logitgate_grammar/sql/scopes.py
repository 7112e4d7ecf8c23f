"""What the names in a query mean, by SQLite's rules.

A select list comes before its FROM, so its columns are *owed* until a table provides them.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import count, islice
from typing import Literal, NamedTuple

from .names import SHORT_ALIAS

Clause = Literal["results", "from", "on", "where", "group", "having", "order"]
Kind = Literal["plain", "integer", "aggregate", "window"]
STAR = b"*"
_MAX_JOINED = 32
"""With those within subqueries, which SQLite may flatten into one join of at most 64."""
_MAX_PLANS = 200


class Relation(NamedTuple):
    name: bytes
    """Its alias once it is bound, which a subquery may lack."""
    columns: tuple[bytes, ...] = ()
    """An empty name is that of a computed column."""
    weight: int = 1
    merged: frozenset[bytes] = frozenset()
    """The columns that USING has made one with an earlier table's."""


class ColumnName(NamedTuple):
    qualifier: bytes
    column: bytes

    def is_in(self, table: Relation) -> bool:
        if self.qualifier:
            return table.name == self.qualifier and self.column in (STAR, *table.columns)
        return self.column in table.columns and self.column not in table.merged


class ResultColumn(NamedTuple):
    name: bytes
    kind: Kind = "plain"
    qualifier: bytes = b""
    is_alias: bool = False


class Catalog:
    def __init__(self, tables: Mapping[bytes, tuple[bytes, ...]]) -> None:
        """With no tables, any name is taken."""
        self.tables = tuple(Relation(*each) for each in tables.items())

    @cached_property
    def abbreviations(self) -> frozenset[bytes]:
        """Longer aliases that may come before their FROM. Any word would pass for a column."""
        names = [table.name for table in self.tables]
        initials = (b"".join(word[:1] for word in name.split(b"_")) for name in names)
        return frozenset([*initials, *(name[:size] for name in names for size in (3, 4))])


class Scope(NamedTuple):
    """One SELECT, as far as it is written."""

    schema: Catalog
    common: tuple[Relation, ...] = ()
    """Those of WITH."""
    outer: "Scope | None" = None
    clause: Clause = "results"
    sources: tuple[Relation, ...] = ()
    references: frozenset[ColumnName] = frozenset()
    results: tuple[ResultColumn, ...] = ()
    width: int | None = None
    """How many columns it must give."""
    first: "Scope | None" = None
    """The first SELECT of its compound, if it is a later one."""
    is_aggregate: bool = False
    written: tuple[bytes, ...] = ()
    """The lexemes of the result or key in hand."""
    kind: Kind = "plain"
    """Of that result."""
    within: tuple[Kind, ...] = ()
    """The calls whose arguments are being written."""
    qualifier: bytes = b""
    held: Relation = Relation(b"")
    """The table that awaits its alias."""

    @property
    def takes_any_name(self) -> bool:
        return not self.schema.tables

    @property
    def tables(self) -> tuple[Relation, ...]:
        return self.common + self.schema.tables

    @property
    def owed(self) -> list[ColumnName]:
        unmet = (r for r in self.references if not any(map(r.is_in, self.sources)))
        return [] if self.takes_any_name else sorted(unmet)

    @property
    def outputs(self) -> list[ResultColumn]:
        """The results, with each star spelt out."""
        outputs = []
        for result in self.results:
            if result.name != STAR:
                outputs.append(result)
                continue
            for table in (t for t in self.sources if result.qualifier in (b"", t.name)):
                hidden = () if result.qualifier else table.merged
                outputs += [
                    ResultColumn(c, qualifier=table.name) for c in table.columns if c not in hidden
                ]
        return outputs

    @property
    def has_star(self) -> bool:
        return any(result.name == STAR for result in self.results)

    def visible(self) -> Iterator["Scope"]:
        """SQLite looks outwards from other clauses too, but then counts aggregates out there."""
        scope: Scope | None = self
        while scope:
            yield scope
            is_seen = scope.clause == "where" and scope.outer and scope.outer.clause != "from"
            scope = scope.outer if is_seen else None

    def qualifiers(self) -> set[bytes]:
        names = {table.name for scope in self.visible() for table in scope.sources}
        if owing := next((scope for scope in self.visible() if scope.clause == "results"), None):
            names |= {table.name for table in self.tables} | self.schema.abbreviations
            names |= {reference.qualifier for reference in owing.references}
        return names - {b""}

    def takes_qualifier(self, name: bytes) -> bool:
        if self.takes_any_name or name in self.qualifiers():
            return True
        return self.may_owe and bool(SHORT_ALIAS.fullmatch(name)) and name != b"id"

    @property
    def may_owe(self) -> bool:
        return any(scope.clause == "results" for scope in self.visible())

    def columns(self) -> set[bytes]:
        """Those that `refer` may take."""
        qualifier, tables = self.qualifier, list[Relation]()
        for scope in self.visible():
            tables += scope.tables_for(qualifier) if scope.clause == "results" else []
            tables += [table for table in scope.sources if qualifier in (b"", table.name)]
        aliases = () if qualifier else (result.name for result in self.results if result.is_alias)
        return {*aliases, *(column for table in tables for column in table.columns)} - {b""}

    def tables_for(self, qualifier: bytes) -> list[Relation]:
        """Those that an owed alias may yet stand for, the likeliest first."""
        if not qualifier:
            return list(self.tables)
        needed = {r.column for r in self.references if r.qualifier == qualifier} - {STAR}
        named = [table for table in self.tables if table.name == qualifier]
        fitting = [table for table in named or self.tables if needed.issubset(table.columns)]
        return sorted(fitting, key=lambda table: table.name[:1] != qualifier[:1])

    def refer(self, column: bytes) -> "Scope | None":
        resolved = self._resolve(ColumnName(self.qualifier, column), is_own=True)
        return resolved and resolved._replace(qualifier=b"")

    def _resolve(self, reference: ColumnName, is_own: bool) -> "Scope | None":
        aliases = (r for r in self.results if r.is_alias and ColumnName(b"", r.name) == reference)
        alias = next(aliases, None) if self.clause not in ("results", "on") else None
        providers = sum(map(reference.is_in, self.sources))
        if providers == 1 or self.clause == "results" or self.takes_any_name:
            is_misuse = alias and self.takes_any_name and not self.allows(alias.kind)
            return None if is_misuse else self._replace(references=self.references | {reference})
        if providers or alias:
            return self if alias and is_own and not providers and self.allows(alias.kind) else None
        is_shadowed = reference.qualifier and any(
            t.name == reference.qualifier for t in self.sources
        )
        outer = None if is_shadowed else next(islice(self.visible(), 1, None), None)
        outer = outer and outer._resolve(reference, is_own=False)
        return outer and self._replace(outer=outer)

    def allows(self, kind: Kind) -> bool:
        """Whether a call of this kind, or an alias for one, may stand here."""
        if kind == "integer":  # beside a window, SQLite takes its value for a position
            return self.clause != "group"
        if kind == "window":
            return not self.within and self.clause in ("results", "order")
        is_grouped = self.clause in ("having", "order") and self.is_aggregate
        may_aggregate = "aggregate" not in self.within and (self.clause == "results" or is_grouped)
        return kind == "plain" or may_aggregate

    def join(self, table: Relation) -> "Scope | None":
        """None if a name would be ambiguous, or an alias would lack the columns that it owes."""
        others = self.sources
        if table.name and any(other.name == table.name for other in others):
            return None
        if table.weight + sum(other.weight for other in others) > _MAX_JOINED:
            return None
        for reference in () if self.takes_any_name else self.references:
            if reference.qualifier and reference.qualifier == table.name:
                if not reference.is_in(table):
                    return None
            elif reference.is_in(table) and any(map(reference.is_in, others)):
                return None
        return self._replace(sources=(*others, table))

    def unused_alias(self) -> bytes:
        taken = {table.name for table in self.sources} | {r.qualifier for r in self.references}
        return next(name for number in count(1) if (name := b"t%d" % number) not in taken)

    def aliased(self, tables: Iterable[Relation]) -> Iterator[tuple[bytes, bytes]]:
        """Each table's name with an alias that is free, which is that name if it can be."""
        taken = {table.name for table in self.sources}
        return ((t.name, self.unused_alias() if t.name in taken else t.name) for t in tables)

    def plan(self) -> list[tuple[bytes, bytes]] | None:
        """Tables with their aliases, which provide all that is owed and make nothing ambiguous."""
        stack: list[tuple[Scope, list[tuple[bytes, bytes]]]] = [(self, [])]
        for _ in range(_MAX_PLANS):
            if not stack:
                break
            scope, joined = stack.pop()
            if not (owed := scope.owed):
                return joined
            for table, alias in reversed(scope._providers(owed[-1])):  # aliases come first
                if wider := scope.join(table._replace(name=alias)):
                    stack.append((wider, [*joined, (table.name, alias)]))
        return None

    def _providers(self, owed: ColumnName) -> list[tuple[Relation, bytes]]:
        if owed.qualifier:
            return [(table, owed.qualifier) for table in self.tables_for(owed.qualifier)]
        wanted = {reference.column for reference in self.owed}
        tables = sorted(filter(owed.is_in, self.tables), key=lambda t: len(wanted - {*t.columns}))
        return [
            (table, alias) for table, (_, alias) in zip(tables, self.aliased(tables), strict=True)
        ]
