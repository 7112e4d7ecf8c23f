"""A Lark grammar as it is written: its tokens, its literals, its tree and their parser.

The JSON after a directive is part of its token.
"""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal, NoReturn, TypeVar

from ..scanning import MAX_DEPTH, SIMPLE_COUNTS, Position, Token, TokenParser

_TOKEN = re.compile(
    r"""(?P<blank>(?:[^\S\n]|\ufeff)+|\\[ ]*\r?\n|(?://|\#)[^\n]*)
      | (?P<newline>\n)
      | (?P<string>"(?:\\.|[^"\\\n])*+"i?)
      | (?P<pattern>/(?:\\[\s\S]|[^/\\])++/[imslux]*)
      | (?P<rule>_?[a-z](?:[_a-z0-9]|-(?!>))*)
      | (?P<terminal>_?[A-Z](?:[_A-Z0-9]|-(?!>))*)
      | (?P<number>[+-]?[0-9]+)
      | (?P<special><[^<>\s]+>)
      | (?P<json>%(?:json|regex|llguidance)\b)\s*
      | (?P<mark>%[a-z_]+|->|\.\.|::=?|.)""",
    re.VERBOSE,
)
_REFUSED = {
    '"': "this string is not closed",
    "/": "this pattern is not closed",
    "'": "strings take double quotes",
    "::=": "`::=` belongs to GBNF, and Lark defines a rule with a colon",
    "::": "parametric rules are not supported",
    "%if": "parametric rules, and their %if, are not supported",
    "@": "references to other grammars are not supported; write the rules or a %json here",
    "%lark": "%lark is not supported; write its rules in this grammar",
    "%int_ranges": "%int_ranges is not supported",
}
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", '"': '"', "\\": "\\"}
_BACKSPACE = r"\u0008"
_INERT = r"\\.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*+\]?"
"""An escape or a class, within which marks lose their meaning."""
_INERT_ONLY = re.compile(_INERT, re.DOTALL)
_INERT_OR_LAYOUT = re.compile(rf"({_INERT})|\s+|#[^\n]*", re.DOTALL)
_WORD = re.compile(r"\s+|\w+|[^\s\w]+")
_MAX_CHUNKS = 1500
"""Beyond it, writing the grammar for masks takes many seconds."""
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


def tokenise(grammar: str) -> list[Token]:
    """Each statement ends in one newline. A line that begins with `|` goes on with the last."""
    tokens: list[Token] = []
    at, text = 0, grammar + "\n"
    while found := _TOKEN.match(text, at):
        kind, place, at = found.lastgroup or "", Position(grammar, at), found.end()
        token = Token(kind, found[kind], place)
        if token.text in _REFUSED:
            place.fail(_REFUSED[token.text])
        if kind == "json":
            value, at = _read_json(token, text, at)
            token = token._replace(value=value)
        if token.text in ("|", "\n") and tokens and tokens[-1].kind == "newline":
            tokens.pop()
        if kind != "blank":
            tokens.append(token)
    return [*tokens, Token("end", "", Position(grammar, len(grammar)))]


def _read_json(directive: Token, text: str, at: int) -> tuple[Any, int]:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    problem = f"what follows {directive.text} is not JSON"
    try:
        return json.JSONDecoder(parse_constant=refuse).raw_decode(text, at)
    except json.JSONDecodeError as error:
        place = directive.place._replace(offset=min(error.pos, len(text) - 1))
        place.fail(f"{problem} ({error.msg.removesuffix(' at')})")
    except ValueError:
        directive.place.fail(f"{problem} (a number is not finite, or too long)")
    except RecursionError:
        directive.place.fail(f"what follows {directive.text} is nested too deeply")


@dataclass(frozen=True, eq=False)
class Expression:
    place: Position


@dataclass(frozen=True, eq=False)
class Pattern(Expression):
    """A string, a range or a regular expression, in the notation of `parse_pattern`."""

    text: str


@dataclass(frozen=True, eq=False)
class Substrings(Expression):
    """Any run of neighbouring chunks."""

    chunks: list[str]


@dataclass(frozen=True, eq=False)
class Name(Expression):
    text: str
    arguments: tuple[Expression, ...] = ()

    @property
    def is_terminal(self) -> bool:
        return self.text.isupper()

    @property
    def title(self) -> str:
        return f"the {'terminal' if self.is_terminal else 'rule'} {self.text!r}"


@dataclass(frozen=True, eq=False)
class Special(Expression):
    """A token of the model, as `<name>` or `<[ids]>`."""

    text: str


@dataclass(frozen=True, eq=False)
class Json(Expression):
    schema: Any


@dataclass(frozen=True, eq=False)
class Operation(Expression):
    operator: Literal["sequence", "|", "&", "~"]
    parts: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Recurring(Expression):
    body: Expression
    low: int
    high: float


@dataclass(frozen=True, eq=False)
class Lazy(Expression):
    """A terminal that ends at its first match."""

    body: Expression


@dataclass(frozen=True)
class Definition:
    body: Expression
    parameters: tuple[str, ...] = ()


@dataclass
class ParsedGrammar:
    definitions: dict[str, Definition] = field(default_factory=dict)
    ignored: list[Expression] = field(default_factory=list)
    options: dict[str, bool] = field(default_factory=dict)

    def look_up(self, name: Name) -> Definition:
        return self.definitions.get(name.text) or name.place.fail(f"{name.title} is not defined")


def outline(pattern: str) -> str:
    """`pattern` with a plain letter for each escape and each class."""
    return _INERT_ONLY.sub("x", pattern)


def read_string(token: Token, warnings: list[str]) -> Pattern:
    pattern = re.escape(_text_of(token, warnings))
    return Pattern(token.place, f"(?i:{pattern})" if token.text.endswith("i") else pattern)


def read_range(first: Token, last: Token, warnings: list[str]) -> Pattern:
    low, high = _text_of(first, warnings), _text_of(last, warnings)
    if not len(low) == len(high) == 1 or "i" in (first.text[-1], last.text[-1]):
        first.place.fail('a range runs from one character to another, as in "a".."z"')
    return Pattern(first.place, rf"[\u{{{ord(low):x}}}-\u{{{ord(high):x}}}]")


def read_regex(token: Token) -> Pattern:
    pattern, _, flags = token.text[1:].rpartition("/")
    if "x" in flags:
        pattern = _without_layout(pattern, token)
    if "l" in flags:
        token.place.fail("the flag 'l' is not supported")
    if "m" in flags and {"^", "$"} & {*outline(pattern)}:
        token.place.fail(r"the flag 'm' is not supported with ^ or $; write \n for a line's end")
    kept = "".join(flag for flag in "is" if flag in flags)
    return Pattern(token.place, f"(?{kept}){pattern}" if kept else pattern)


def read_substrings(directive: Token) -> Substrings:
    """`%regex`, whose forms all match a piece of a given text."""
    if len(chunks := _chunks(directive)) > _MAX_CHUNKS:
        directive.place.fail(f"%regex takes {_MAX_CHUNKS:,} chunks at most, not {len(chunks):,}")
    return Substrings(directive.place, chunks)


def _chunks(directive: Token) -> list[str]:
    match [*directive.value.items()] if isinstance(directive.value, dict) else None:
        case [("substring_chars", str(text))]:
            return list(text)
        case [("substring_words", str(text))]:
            return _WORD.findall(text)
        case [("substring_chunks", list(chunks))] if all(isinstance(c, str) for c in chunks):
            return chunks
    return directive.place.fail(
        "%regex takes one of substring_chars or substring_words, with a string, "
        "and substring_chunks, with a list of strings"
    )


def _without_layout(pattern: str, token: Token) -> str:
    def keep_inert(found: re.Match[str]) -> str:
        inert = found[1] or ""
        if inert.startswith("[") and re.search(r"[\s#]", _ESCAPE.sub("", inert)):
            token.place.fail(
                "under the flag 'x', Lark and llguidance differ on a blank or a # in a class; "
                "put a backslash before it"
            )
        return inert

    return _INERT_OR_LAYOUT.sub(keep_inert, pattern)


def _text_of(token: Token, warnings: list[str]) -> str:
    def unescape(found: re.Match[str]) -> str:
        if len(escape := found[1]) > 1:
            code = int(escape[1:], 16)
            return chr(code) if code < 0x110000 else token.place.fail(f"{found[0]} is no character")
        if escape in "xuU":
            token.place.fail(f"the escape {found[0]} is incomplete")
        if escape in "/b":
            warnings.append(
                f"In a string, {found[0]} is read as two characters, as Lark reads it. "
                f"For llguidance's one, write {'/' if escape == '/' else _BACKSPACE}."
            )
        return _CONTROLS.get(escape, found[0])

    text = _ESCAPE.sub(unescape, token.text.removesuffix("i")[1:-1])
    # JSON writes a character beyond the basic plane as two escapes.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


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
        is_adjacent = self.peek().place.offset == name.place.offset + len(name.text)
        if is_adjacent and self.peek().kind in ("rule", "terminal"):
            name.place.fail("a rule's name is all in lower case, and a terminal's in upper case")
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
