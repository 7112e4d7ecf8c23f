"""The queries that we write: their grammar, and what its terminals and actions do to a scope."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import regex

from .names import BARE_ALIAS, NEW_NAME, SHORT_ALIAS, name_of, spellings
from .scopes import STAR, Clause, ColumnName, Kind, Relation, ResultColumn, Scope

GRAMMAR = """
start: ("with" common ("," common)*)? query ";"?
common: COMMON "as" "(" _from _subquery query _close ")" _define
query: select (compound _compound select)* order? ("limit" COUNT (("offset" | ",") COUNT)?)?
compound: "union" "all"? | "intersect" | "except"

select: "select" ("distinct" | "all")? result (_widen "," result)* _results from? _sources rest
rest: (_where "where" expr)? (_group "group" "by" key ("," key)* (_having "having" expr)?)?
result: _begin expr _result ("as" RESULT_ALIAS | BARE_RESULT_ALIAS)?
      | (QUALIFIER ".")? "*" _star
from: "from" source ("," source | join source (_on "on" expr _from | "using" using)?)*
source: (TABLE | "(" _subquery query _close ")") ("as" TABLE_ALIAS | BARE_TABLE_ALIAS)? _bind
join: ("inner" | "cross" | ("left" | "right" | "full") "outer"?)? "join"
using: "(" SHARED ("," SHARED)* ")"
order: _order "order" "by" key direction ("," key direction)*
direction: ("asc" | "desc")? ("nulls" ("first" | "last"))?
key: _simple _begin test _key | OUTPUT

expr: both ("or" both)*
both: negation ("and" negation)*
negation: test | "not" negation
test: sum (("=" | "==" | "!=" | "<>" | "<" | "<=" | ">" | ">=" | "is" "not"?) sum | "not"? match)*
match: ("like" | "glob") sum | "between" sum "and" sum | "in" "(" (expr ("," expr)* | scalar) ")"
sum: product (("+" | "-") product)*
product: text (("*" | "/" | "%") text)*
text: signed ("||" signed)*
signed: value | ("-" | "+") signed
value: "null" | (QUALIFIER ".")? COLUMN | NUMBER | STRING | "(" (expr | scalar) ")" | call | case
     | "true" | "false" | "current_date" | "current_time" | "current_timestamp"
     | "exists" "(" _subquery query _close ")"
     | "cast" "(" expr "as" ("integer" | "int" | "real" | "float" | "numeric" | "text") ")"
scalar: _subquery _scalar query _close
case: "case" expr? ("when" expr "then" expr)+ ("else" expr)? "end"

call: UNARY "(" expr ")" | BINARY "(" expr "," expr ")" | TERNARY "(" expr "," expr "," expr ")"
    | ("round" | "trim" | "ltrim" | "rtrim") "(" expr ("," expr)? ")"
    | ("substr" | "substring") "(" expr "," expr ("," expr)? ")"
    | "coalesce" "(" expr "," arguments ")" | VARIADIC "(" arguments ")" | "random" "(" ")"
    | _aggregate (aggregate | AGGREGATE "(" "distinct" expr ")") _called
    | _window (aggregate | ranking) "over" "(" partition? sorting? ")" _called
arguments: expr ("," arguments)?
aggregate: AGGREGATE "(" expr ")" | "count" "(" "*" ")" | "group_concat" "(" expr "," expr ")"
ranking: RANKING "(" ")" | ("lag" | "lead") "(" expr ("," expr ("," expr)?)? ")"
       | ("ntile" | "first_value" | "last_value") "(" expr ")"
partition: "partition" "by" expr ("," expr)*
sorting: "order" "by" expr direction ("," expr direction)*
"""
"""In Lark's notation. A name with `_` is an action. The first alternative is the one to end with.

It nests as SQLite's own grammar does, so that its depth bounds that of SQLite's stack.
"""

_MAX_RESULTS = 2000
_INTEGER = re.compile(rb"[0-9]+")
NUMBER = regex.compile(rb"[0-9]{1,18}(\.[0-9]{1,18})?")
STRING = b"''"
"""What any string is to the parser."""

Lexemes = list[bytes]


class Terminal(NamedTuple):
    take: Callable[[Scope, bytes], Scope | None]
    listed: Callable[[Scope], Iterable[bytes]] = lambda scope: ()
    """The lexemes that it may take."""
    pattern: Callable[[Scope], regex.Pattern[bytes] | None] = lambda scope: None
    """For those that it may take besides."""
    examples: Callable[[Scope], Iterable[Lexemes]] | None = None
    """What to end an answer with, if not with one that is listed."""


class Action(NamedTuple):
    apply: Callable[[Scope], Scope | None]
    repairs: Callable[[Scope], Iterable[Lexemes]] = lambda scope: ()
    """What could come first, so that it applies."""


def keywords(words: bytes) -> Terminal:
    listed = words.split()
    return Terminal(lambda scope, lexeme: scope if lexeme in listed else None, lambda _: listed)


def _named(
    take: Callable[[Scope, bytes], Scope | None],
    known: Callable[[Scope], Collection[bytes]] | None = None,
    examples: Callable[[Scope], Iterable[Lexemes]] | None = None,
) -> Terminal:
    """A name that is among the `known`. Without those, it is a new one."""

    def take_name(scope: Scope, lexeme: bytes) -> Scope | None:
        if (name := name_of(lexeme)) is None:
            return None
        is_open = known is None or scope.takes_any_name
        return take(scope, name) if is_open or (known and name in known(scope)) else None

    return Terminal(
        take_name,
        lambda scope: _spelled(known(scope) if known else ()),
        lambda scope: NEW_NAME if known is None or scope.takes_any_name else None,
        examples,
    )


def _spelled(names: Iterable[bytes]) -> Iterator[bytes]:
    return (spelling for name in names for spelling in spellings(name))


def _source(table: bytes, alias: bytes) -> Lexemes:
    return [spellings(name)[0] for name in dict.fromkeys([table, alias])]


def _take_qualifier(scope: Scope, lexeme: bytes) -> Scope | None:
    name = name_of(lexeme)
    return scope._replace(qualifier=name) if name and scope.takes_qualifier(name) else None


def _qualifier_pattern(scope: Scope) -> regex.Pattern[bytes] | None:
    return NEW_NAME if scope.takes_any_name else SHORT_ALIAS if scope.may_owe else None


def _take_table(scope: Scope, name: bytes) -> Scope:
    return scope._replace(held=next((t for t in scope.tables if t.name == name), Relation(name)))


def _take_common(scope: Scope, name: bytes) -> Scope | None:
    """One that is named like a table would refer to itself."""
    return None if any(t.name == name for t in scope.tables) else scope._replace(qualifier=name)


def _take_result_alias(scope: Scope, name: bytes) -> Scope:
    return scope._replace(
        results=(*scope.results[:-1], ResultColumn(name, scope.kind, is_alias=True))
    )


def _shared(scope: Scope) -> list[bytes]:
    *earlier, last = scope.sources
    unmerged = (column for column in last.columns if column and column not in last.merged)
    return [c for c in unmerged if sum(map(ColumnName(b"", c).is_in, earlier)) == 1]


def _take_shared(scope: Scope, name: bytes) -> Scope:
    *earlier, last = scope.sources
    sources = (*earlier, last._replace(merged=last.merged | {name}))
    return scope._replace(sources=sources, references=scope.references | {ColumnName(b"", name)})


def _positions(scope: Scope) -> list[ResultColumn]:
    """With unknown tables, a star may stand for many."""
    return scope.outputs + [ResultColumn(b"")] * 99 * (scope.takes_any_name and scope.has_star)


def _output_names(scope: Scope) -> list[bytes]:
    """All that a compound's ORDER BY can name. SQLite matches it to the first SELECT's results."""
    if not scope.first or scope.clause != "order":
        return []
    positions = (b"%d" % number for number in range(1, len(_positions(scope.first)) + 1))
    names = (r.name for r in scope.first.results if r.name not in (b"", STAR) and not r.qualifier)
    return [*positions, *_spelled(names)]


def _table_examples(scope: Scope) -> Iterator[Lexemes]:
    if scope.takes_any_name:
        yield [scope.unused_alias()]
    gap = (scope.width or 0) - len(scope.outputs) if scope.has_star else 0
    tables = sorted(scope.tables, key=lambda t: (len(t.columns) != gap, len(t.name)))
    yield from (_source(*pair) for pair in (scope.plan() or [])[:1])
    yield from (_source(*pair) for pair in scope.aliased(tables))


def _fresh_name(scope: Scope) -> list[Lexemes]:
    return [*_owed_aliases(scope), [b"c%d" % len(scope.common)]]


def _owed_aliases(scope: Scope) -> list[Lexemes]:
    owed = dict.fromkeys(reference.qualifier for reference in scope.owed if reference.qualifier)
    return [[spellings(alias)[0]] for alias in (*owed, scope.unused_alias())]


TERMINALS = {
    "NUMBER": Terminal(
        lambda s, lexeme: s if NUMBER.fullmatch(lexeme) else None, pattern=lambda _: NUMBER
    ),
    "COUNT": Terminal(
        lambda scope, lexeme: scope if _INTEGER.fullmatch(lexeme) else None,
        pattern=lambda _: NUMBER,
        examples=lambda _: [[b"1"]],
    ),
    "STRING": keywords(STRING),
    "QUALIFIER": Terminal(_take_qualifier, lambda s: _spelled(s.qualifiers()), _qualifier_pattern),
    "COLUMN": _named(Scope.refer, Scope.columns),
    "TABLE": _named(_take_table, lambda scope: [t.name for t in scope.tables], _table_examples),
    "SHARED": _named(_take_shared, _shared),
    "COMMON": _named(_take_common, examples=_fresh_name),
    "RESULT_ALIAS": _named(_take_result_alias, examples=_fresh_name),
    "TABLE_ALIAS": _named(
        lambda scope, name: scope._replace(held=scope.held._replace(name=name)),
        examples=_owed_aliases,
    )._replace(listed=lambda scope: _spelled(filter(None, (r.qualifier for r in scope.owed)))),
    "OUTPUT": Terminal(lambda s, lexeme: s if lexeme in _output_names(s) else None, _output_names),
    "AGGREGATE": keywords(b"count sum avg min max total group_concat"),
    "RANKING": keywords(b"rank dense_rank row_number percent_rank cume_dist"),
    "UNARY": keywords(b"abs length lower upper typeof hex quote unicode"),
    "BINARY": keywords(b"ifnull nullif instr"),
    "TERNARY": keywords(b"replace iif"),
    "VARIADIC": keywords(b"date time datetime julianday strftime printf"),
}


def _bare(alias: Terminal) -> Terminal:
    def take(scope: Scope, lexeme: bytes) -> Scope | None:
        is_known = BARE_ALIAS.fullmatch(lexeme) or lexeme in alias.listed(scope)
        return alias.take(scope, lexeme) if is_known else None

    return alias._replace(take=take, pattern=lambda _: BARE_ALIAS)


TERMINALS |= {f"BARE_{name}": _bare(TERMINALS[name]) for name in ("RESULT_ALIAS", "TABLE_ALIAS")}


def _enter(clause: Clause) -> Action:
    return Action(lambda scope: scope._replace(clause=clause))


def _subquery(scope: Scope) -> Scope | None:
    if scope.within or scope.clause in ("on", "group", "order"):
        return None
    return Scope(scope.schema, scope.common, scope)


def _close(scope: Scope) -> Scope | None:
    """A later SELECT of a compound adds to the weight of the first."""
    assert scope.outer
    first = scope.first or scope
    weight = max(sum(table.weight for table in scope.sources), first.held.weight, 1)
    # SQLite renames a subquery's columns that are called true or false.
    names = (b"" if each.name in (b"true", b"false") else each.name for each in first.outputs)
    held = Relation(b"", tuple(names), weight)
    return scope.outer._replace(held=held)


def _define(scope: Scope) -> Scope:
    return Scope(scope.schema, (*scope.common, scope.held._replace(name=scope.qualifier)))


def _compound(scope: Scope) -> Scope:
    first = scope.first or scope
    weight = max(sum(table.weight for table in scope.sources), first.held.weight)
    is_known = not (first.takes_any_name and first.has_star)
    width = len(first.outputs) if is_known else None
    first = first._replace(held=Relation(b"", weight=weight), outer=None)
    return Scope(scope.schema, scope.common, scope.outer, width=width, first=first)


def _end_result(scope: Scope) -> Scope:
    """A lone column keeps its name, even within parentheses."""
    result = ResultColumn(b"", scope.kind)
    is_call = b"random (" in b" ".join(scope.written)
    match [each for each in scope.written if each not in (b"(", b")")]:
        case [column] if not is_call and (b"", name_of(column)) in scope.references:
            result = ResultColumn(name_of(column) or b"")
        case [qualifier, b".", column]:
            result = ResultColumn(name_of(column) or b"", qualifier=name_of(qualifier) or b"")
        case [*signs, last] if _INTEGER.fullmatch(last) and {*signs} <= {b"+", b"-"}:
            result = ResultColumn(b"", "integer")
    return scope._replace(results=(*scope.results, result), kind=result.kind)


def _star(scope: Scope) -> Scope | None:
    if scope.width == 1:
        return None
    owed = {ColumnName(scope.qualifier, STAR)} if scope.qualifier else set()
    results = (*scope.results, ResultColumn(STAR, qualifier=scope.qualifier))
    return scope._replace(results=results, references=scope.references | owed, qualifier=b"")


def _end_results(scope: Scope) -> Scope | None:
    is_short = not scope.has_star and len(scope.results) < (scope.width or 0)
    return None if is_short else scope._replace(clause="from", written=())


def _end_sources(scope: Scope) -> Scope | None:
    if scope.owed or (scope.has_star and not scope.sources):
        return None
    width = len(scope.outputs)
    fits = scope.width in (None, width) or (scope.takes_any_name and scope.has_star)
    return scope if fits and width <= _MAX_RESULTS else None


def _more_sources(scope: Scope) -> Iterator[Lexemes]:
    """The last table may still lack the alias that is owed."""
    if not scope.sources:
        yield [b"from"]
    elif scope.owed:
        yield from _owed_aliases(scope)[:-1]
        yield from [[b","]] if scope.plan() else []
    elif len(scope.outputs) < (scope.width or 0) and ResultColumn(STAR) in scope.results:
        yield [b","]


def _end_key(scope: Scope) -> Scope | None:
    """A lone integer is the position of a result, and SQLite folds `(a AND 0)` to one."""
    bare = [each for each in scope.written if each not in (b"(", b")", b"+", b"-")]
    if scope.written[0] in (b"(", b"+", b"-") and b"and" in bare:
        return None
    if len(bare) > 1 or not _INTEGER.fullmatch(bare[0]):
        return scope
    outputs = _positions(scope)
    is_position = b"-" not in scope.written and 1 <= int(bare[0]) <= len(outputs)
    return scope if is_position and scope.allows(outputs[int(bare[0]) - 1].kind) else None


def _call(kind: Kind) -> Action:
    """Both readings of `sum(` go on until OVER comes, or does not."""
    return Action(lambda s: s._replace(within=(*s.within, kind)) if s.allows(kind) else None)


def _end_call(scope: Scope) -> Scope:
    kind = "window" if scope.kind == "window" else scope.within[0]
    is_aggregate = scope.is_aggregate or scope.within == ("aggregate",)
    return scope._replace(within=scope.within[:-1], kind=kind, is_aggregate=is_aggregate)


ACTIONS = {
    "_from": _enter("from"),
    "_on": _enter("on"),
    "_where": _enter("where"),
    "_having": _enter("having"),
    "_order": _enter("order"),
    "_group": Action(lambda scope: scope._replace(clause="group", is_aggregate=True)),
    "_subquery": Action(_subquery),
    "_scalar": Action(lambda scope: scope._replace(width=1)),
    "_close": Action(_close),
    "_define": Action(_define),
    "_compound": Action(_compound),
    "_begin": Action(lambda scope: scope._replace(written=(), kind="plain")),
    "_result": Action(_end_result),
    "_star": Action(_star),
    "_widen": Action(lambda scope: None if len(scope.results) == scope.width else scope),
    "_results": Action(
        _end_results, lambda s: [[b",", b"null"] * ((s.width or 0) - len(s.results))]
    ),
    "_bind": Action(lambda scope: scope.join(scope.held), _owed_aliases),
    "_sources": Action(_end_sources, _more_sources),
    "_simple": Action(
        lambda scope: None if scope.first and scope.clause == "order" else scope, lambda _: [[b"1"]]
    ),
    "_key": Action(_end_key),
    "_aggregate": _call("aggregate"),
    "_window": _call("window"),
    "_called": Action(_end_call),
}
