"""Parses a Lark grammar's definitions and directives."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Literal, NoReturn, TypeVar

from ..scanning import MAX_DEPTH, SIMPLE_COUNTS, Position, Token, TokenParser
from .syntax import (
    Definition,
    Expression,
    Json,
    Lazy,
    Name,
    Operation,
    ParsedGrammar,
    Recurring,
    Special,
    read_range,
    read_regex,
    read_string,
    read_substrings,
    tokenise,
)

_Item = TypeVar("_Item")

_MAX_DIGITS = 9
_CLOSERS = {"(": ")", "[": "]"}
_AFTER_SEQUENCE = ("|", "&", "->", ")", "]", "\n", "")
_COMMON = "COMMON."
"""What the names of Lark's common terminals begin with, so that no grammar's own can clash."""
_COMMON_TERMINALS = r"""
DIGIT: /[0-9]/
HEXDIGIT: /[a-fA-F]/ | DIGIT
INT: DIGIT+
DECIMAL: INT "." INT? | "." INT
FLOAT: (INT | DECIMAL) /[eE]/ SIGNED_INT | DECIMAL
NUMBER: FLOAT | INT
SIGNED_INT: /[+-]?/ INT
SIGNED_FLOAT: /[+-]?/ FLOAT
SIGNED_NUMBER: /[+-]?/ NUMBER
ESCAPED_STRING: /"([^"\\\n]|\\.)*"/
LCASE_LETTER: /[a-z]/
UCASE_LETTER: /[A-Z]/
LETTER: UCASE_LETTER | LCASE_LETTER
WORD: LETTER+
CNAME: ("_" | LETTER) ("_" | LETTER | DIGIT)*
WS_INLINE: /[ \t]+/
WS: /[ \t\f\r\n]+/
CR: /\r/
LF: /\n/
NEWLINE: (CR? LF)+
SH_COMMENT: /#[^\n]*/
CPP_COMMENT: /\/\/[^\n]*/
C_COMMENT: /\/\*([^*]|\*+[^*\/])*\*+\//
SQL_COMMENT: /--[^\n]*/
"""
"""Without the lazy counts of Lark's own, so that their masks are exact."""
_OPTIONS = ("allow_initial_skip", "allow_invalid_utf8", "ignore_once", "no_forcing")
_REFUSED_ATTRIBUTES = {
    "stop": "it takes text back out of the answer; write suffix=, which leaves the text in",
    "max_tokens": "grammars here count characters; write a count, as in /.{0,200}/",
    "temperature": "an answer has one temperature; set it in the request",
}


def parse_grammar(text: str, warnings: list[str]) -> ParsedGrammar:
    return _Parser(tokenise(text), warnings).parse()


@cache
def _common_tokens() -> list[Token]:
    tokens = tokenise(_COMMON_TERMINALS)
    return [t._replace(text=_COMMON + t.text) if t.kind == "terminal" else t for t in tokens]


class _Parser(TokenParser):
    def __init__(self, tokens: list[Token], warnings: list[str]) -> None:
        super().__init__(tokens, warnings)
        self._depth = 0
        self._grammar = ParsedGrammar()
        self._definitions = self._grammar.definitions
        self._changes: list[tuple[str, Name, Definition]] = []

    def parse(self) -> ParsedGrammar:
        self.take("\n")
        while self.peek().kind != "end":
            self._statement()
            self.expect("the end of the line", "newline", "end")
        for change in self._changes:  # last, since an import may follow what changes it
            self._change(*change)
        return self._grammar

    def _statement(self) -> None:
        token = self.peek()
        if not token.text.startswith("%"):
            self._define(*self._definition())
        elif self.take("%ignore"):
            self._grammar.ignored.append(self.alternatives())
        elif self.take("%import"):
            self._import(token.place)
        elif self.take("%llguidance"):
            self._set_options(token)
        elif self.take("%override") or self.take("%extend"):
            self._changes.append((token.text, *self._definition()))
        elif self.take("%declare"):  # such a name is still undefined wherever it is used
            while self.peek().kind in ("rule", "terminal"):
                self.next()
        else:
            self.fail("a definition, %import, %ignore or %llguidance")

    def _define(self, name: Name, definition: Definition) -> None:
        if name.text in self._definitions:
            name.place.fail(f"{name.title} is defined twice")
        self._definitions[name.text] = definition

    def _change(self, directive: str, name: Name, new: Definition) -> None:
        old = self._grammar.look_up(name)
        if directive == "%extend":
            if imported := self._origin(name):  # the terminals that are made of it grow too
                name, old = imported, self._grammar.look_up(imported)
            new = replace(new, body=Operation(name.place, "|", (old.body, new.body)))
        self._definitions[name.text] = new

    def _origin(self, name: Name) -> Name | None:
        """The common terminal that was imported under this name."""
        body = name.text in self._definitions and self._definitions[name.text].body
        return body if isinstance(body, Name) and body.text.startswith(_COMMON) else None

    def _definition(self) -> tuple[Name, Definition]:
        while self.take("?") or self.take("!"):  # these only shape the parse tree
            pass
        name = self.name()
        if self.peek().place.offset == name.place.offset + len(name.text):
            self._refuse_mixed_case(name)
        is_template = not name.is_terminal and self.take("{")
        parameters = self.listed(lambda: self.name().text, "}") if is_template else ()
        if self.take("."):  # a priority only picks among parses
            self.expect("a priority", "number")
        endings = self.listed(self._attribute, "]") if self.take("[") else ()
        self.expect("':'")
        body = self.alternatives()
        if suffixes := [ending for ending in endings if ending]:
            body = Lazy(name.place, Operation(body.place, "sequence", (body, *suffixes)))
        return name, Definition(body, parameters)

    def _refuse_mixed_case(self, name: Name) -> None:
        if self.peek().kind in ("rule", "terminal"):
            name.place.fail("a rule's name is all in lower case, and a terminal's in upper case")

    def _attribute(self) -> Expression | None:
        """What ends the rule, if the attribute makes it lazy."""
        name = self.name()
        if name.text in _REFUSED_ATTRIBUTES:
            name.place.fail(f"{name.text}= is not supported: {_REFUSED_ATTRIBUTES[name.text]}")
        if name.text == "lazy":
            return Operation(name.place, "sequence", ())
        if name.text == "suffix":
            self.expect("'='")
            return self.value()
        if name.text not in ("capture", "stop_capture"):
            name.place.fail(f"the attribute {name.text!r} is unknown")
        if self.take("="):
            self.expect("a string", "string")
        return None

    def _import(self, place: Position) -> None:
        if not self.take("common"):
            place.fail("%import can take terminals from `common` only")
        if _COMMON + "LF" not in self._definitions:
            tokens = [token._replace(place=place) for token in _common_tokens()]
            self._definitions |= _Parser(tokens, []).parse().definitions
        if self.take("("):
            for name in self.listed(self.name, ")"):
                self._import_as(name, name)
        else:
            self.expect("'.'")
            name = self.name()
            self._import_as(name, self.name() if self.take("->") else name)

    def _import_as(self, name: Name, alias: Name) -> None:
        common = Name(name.place, _COMMON + name.text)
        if common.text not in self._definitions:
            name.place.fail(f"`common` has no terminal {name.text!r}")
        earlier = self._origin(alias)
        if earlier is None or earlier.text != common.text:
            self._define(alias, Definition(common))

    def _set_options(self, directive: Token) -> None:
        if not isinstance(directive.value, dict):
            directive.place.fail("%llguidance takes an object")
        for option, value in directive.value.items():
            if option not in _OPTIONS or not isinstance(value, bool):
                known = ", ".join(_OPTIONS)
                directive.place.fail(f"{option!r:.80} is not one of {known}, set to true or false")
            if option == "allow_invalid_utf8" and value:
                directive.place.fail(f"{option} is not supported, since an answer is text")
        self._grammar.options |= directive.value

    def expect(self, wanted: str, *kinds: str) -> Token:
        """The next token, which has one of `kinds`, or else is the mark that `wanted` quotes."""
        is_right = self.peek().kind in kinds if kinds else repr(self.peek().text) == wanted
        return self.next() if is_right else self.fail(wanted)

    def fail(self, wanted: str) -> NoReturn:
        token = self.peek()
        found = repr(token.text[:40]) if token.text.strip() else "the end of the line"
        token.place.fail(f"expected {wanted}, found {found}")

    def listed(self, item: Callable[[], _Item], closer: str) -> tuple[_Item, ...]:
        items = [item()]
        while self.take(",") and self.peek().text != closer:
            items.append(item())
        self.expect(repr(closer))
        return tuple(items)

    def name(self) -> Name:
        token = self.expect("a name", "rule", "terminal")
        return Name(token.place, token.text)

    def alternatives(self) -> Expression:
        return self._joined("|", self._alternative)

    def value(self) -> Expression:
        if self.peek().kind in ("rule", "terminal"):
            return self._use(self.name())
        token = self.peek()
        if token.text == "%json":
            return Json(token.place, self.next().value)
        if token.text == "%regex":
            return read_substrings(self.next())
        self.expect("a name, a string or a pattern", "string", "pattern", "special")
        if token.kind == "special":
            return Special(token.place, token.text)
        if token.kind == "pattern":
            return read_regex(token)
        if self.take(".."):
            return read_range(token, self.expect("a string", "string"), self._warnings)
        return read_string(token, self._warnings)

    def _joined(self, operator: Literal["|", "&"], part: Callable[[], Expression]) -> Expression:
        parts = [part()]
        while self.take(operator):
            parts.append(part())
        return parts[0] if len(parts) == 1 else Operation(parts[0].place, operator, tuple(parts))

    def _alternative(self) -> Expression:
        node = self._joined("&", self._sequence)
        if self.take("->"):  # an alias only names a branch of the parse tree
            self.name()
        return node

    def _sequence(self) -> Expression:
        place, parts = self.peek().place, []
        while self.peek().text not in _AFTER_SEQUENCE:
            parts.append(self._counted(self._atom()))
        return parts[0] if len(parts) == 1 else Operation(place, "sequence", tuple(parts))

    def _atom(self) -> Expression:
        token = self.peek()
        if self.take("~"):
            return Operation(token.place, "~", (self._nested(self._atom),))
        if token.text not in _CLOSERS:
            return self.value()
        self.next()
        body = self._nested(self.alternatives)
        if not self.take(_CLOSERS[token.text]):
            token.place.fail(f"this {token.text!r} is not closed")
        return body if token.text == "(" else Recurring(token.place, body, 0, 1)

    def _nested(self, parse: Callable[[], Expression]) -> Expression:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            self.peek().place.fail(f"groups are nested more than {MAX_DEPTH} deep")
        node = parse()
        self._depth -= 1
        return node

    def _use(self, name: Name) -> Name:
        is_count = self.peek(1).kind == "number" or self.peek(1).text == ","
        if name.is_terminal or is_count or not self.take("{"):
            return name
        return Name(name.place, name.text, self.listed(lambda: self._nested(self.value), "}"))

    def _counted(self, body: Expression) -> Expression:
        place = self.peek().place
        if (counts := self._counts()) is None:
            return body
        if counts[0] > counts[1]:
            place.fail("the counts are out of order")
        return Recurring(body.place, body, *counts)

    def _counts(self) -> tuple[int, float] | None:
        if self.peek().text in SIMPLE_COUNTS:
            return SIMPLE_COUNTS[self.next().text]
        if self.peek(1).kind == "number" and self.take("~"):  # any other `~` negates
            low = self._count()
            return low, self._count() if self.take("..") else low
        if not self.take("{"):
            return None
        low = 0 if self.peek().text == "," else self._count()
        high: float = low
        if self.take(","):
            high = math.inf if self.peek().text == "}" else self._count()
        self.expect("'}'")
        return low, high

    def _count(self) -> int:
        token = self.expect("a count", "number")
        if token.text.startswith("-") or len(token.text) > _MAX_DIGITS:
            token.place.fail(f"a count runs from 0 to {10**_MAX_DIGITS - 1:,}")
        return int(token.text)
