"""Follows a query lexeme by lexeme, in all its readings, and finds a way to end it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Literal, NamedTuple

import regex

from ..notations.lark import syntax
from ..terms.algebra import memoized
from .names import NEW_NAME
from .scopes import Scope
from .syntax import ACTIONS, GRAMMAR, TERMINALS, Action, Lexemes, Terminal, keywords

MAX_LEXEMES = 900
"""SQLite takes no expression that is 1,000 deep, as a long sum is."""
_MAX_DEPTH = 80
"""Up to release 3.45, its parser's stack holds 100 symbols."""
_MAX_FAILURES = 40


@dataclass(eq=False)
class _Symbol:
    kind: Literal["terminal", "action", "sequence", "choice", "optional", "loop"]
    parts: list["_Symbol"] = field(default_factory=list)
    terminal: Terminal | None = None
    action: Action | None = None
    size: int = 1
    """On SQLite's stack, where an empty symbol follows most opening parentheses."""


_Stack = tuple[_Symbol, int, "_Stack"] | None
"""What is left to read. Each symbol has the number of those that SQLite then holds before it."""
_Reading = tuple[_Stack, Scope]


class Expected(NamedTuple):
    terminal: Terminal
    rest: _Stack
    scope: Scope


@cache
def _start() -> _Symbol:
    definitions = syntax.parse_grammar(re.sub(r"\b_(?=[a-z])", "do_", GRAMMAR), []).definitions
    rules = {name: _Symbol("sequence") for name in definitions}

    def symbol(node: syntax.Expression) -> _Symbol:
        match node:
            case syntax.Pattern():
                word = node.text.replace("\\", "").encode()
                return _Symbol("terminal", terminal=keywords(word), size=1 + (word == b"("))
            case syntax.Name(is_terminal=True):
                return _Symbol("terminal", terminal=TERMINALS[node.text])
            case syntax.Name():
                return rules.get(node.text) or _Symbol("action", action=ACTIONS[node.text[2:]])
            case syntax.Recurring():
                more = _Symbol("optional" if node.high == 1 else "loop", [symbol(node.body)])
                return _Symbol("sequence", [*more.parts, more]) if node.low else more
        assert isinstance(node, syntax.Operation)
        return _Symbol("choice" if node.operator == "|" else "sequence", [*map(symbol, node.parts)])

    for name, rule in rules.items():
        body = symbol(definitions[name].body)
        rule.kind, rule.parts = (body.kind, body.parts)
    return rules["start"]


def _steps(stack: _Stack, scope: Scope) -> list[_Reading]:
    """What a reading becomes without a lexeme, the shortest way first."""
    assert stack
    symbol, depth, rest = stack
    match symbol.kind:
        case "sequence":
            depth += sum(part.size for part in symbol.parts)
            for part in reversed(symbol.parts):
                depth -= part.size
                rest = part, depth, rest
            return [(rest, scope)]
        case "choice":
            return [((part, depth, rest), scope) for part in symbol.parts]
        case "optional" | "loop":
            again = stack if symbol.kind == "loop" else rest
            return [(rest, scope), ((symbol.parts[0], depth, again), scope)]
    applied = symbol.action and symbol.action.apply(scope)
    return [(rest, applied)] if applied else []


class Point:
    """The place after some lexemes."""

    def __init__(self, readings: list[_Reading], count: int = 0) -> None:
        self._readings = readings
        self.count = count

    @staticmethod
    def start(scope: Scope) -> "Point":
        return Point([((_start(), 0, None), scope)])

    @cached_property
    def _closure(self) -> tuple[list[Expected], bool]:
        expected, is_complete, todo = [], False, self._readings[::-1]
        while todo:
            stack, scope = todo.pop()
            if stack is None:
                is_complete = True
            elif not stack[0].terminal:
                todo += _steps(stack, scope)[::-1]
            elif stack[1] <= _MAX_DEPTH and self.count < MAX_LEXEMES:
                expected.append(Expected(stack[0].terminal, stack[2], scope))
        return expected, is_complete

    @property
    def expected(self) -> list[Expected]:
        return self._closure[0]

    @property
    def is_complete(self) -> bool:
        return self._closure[1]

    @cached_property
    def listed(self) -> list[bytes]:
        """The lexemes that may come next, in order, but for those that match `patterns`."""
        return sorted({word for each in self.expected for word in each.terminal.listed(each.scope)})

    @cached_property
    def patterns(self) -> set[regex.Pattern[bytes]]:
        return {found for each in self.expected if (found := each.terminal.pattern(each.scope))}

    def proposals(self) -> Iterator[Lexemes]:
        """What each reading needs next on its shortest way. No lexemes stand for the end."""
        for stack, scope in self._readings:
            while stack and not stack[0].terminal and (steps := _steps(stack, scope)):
                stack, scope = steps[0]
            if stack is None:
                yield []
            elif stack[0].action:
                yield from filter(None, stack[0].action.repairs(scope))
            elif terminal := stack[0].terminal:
                yield from _examples(terminal, scope)


def _examples(terminal: Terminal, scope: Scope) -> Iterable[Lexemes]:
    if terminal.examples:
        return terminal.examples(scope)
    words = sorted(terminal.listed(scope), key=lambda word: (len(word), word))
    return ([word] for word in words + [b"a"] * (terminal.pattern(scope) is NEW_NAME))


@memoized
def after(point: Point, lexeme: bytes) -> Point | None:
    readings: list[_Reading] = []
    for terminal, rest, scope in point.expected:
        if taken := terminal.take(scope, lexeme):
            is_noted = taken.clause in ("results", "group", "order")
            noted = taken._replace(written=(*taken.written, lexeme)) if is_noted else taken
            readings.append((rest, noted))
    return Point(readings, point.count + 1) if readings else None


@memoized
def ending(start: Point) -> Lexemes | None:
    """A depth-first search. The parser itself reads what is proposed, so the result is valid."""
    trail: list[tuple[Point, Iterator[Lexemes], Lexemes]] = [(start, start.proposals(), [])]
    failures = 0
    while trail and failures < _MAX_FAILURES:
        point, proposals, before = trail[-1]
        if (lexemes := next(proposals, None)) == []:
            return before
        reached: Point | None = point if lexemes else None
        for lexeme in lexemes or ():
            reached = reached and after(reached, lexeme)
        if reached and lexemes:
            trail.append((reached, reached.proposals(), before + lexemes))
        elif lexemes is None:
            failures += 1
            trail.pop()
    return None
