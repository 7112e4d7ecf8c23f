"""A Lark grammar as it is written: its tokens, its literals and its tree.

The JSON after a directive is part of its token.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

from ..scanning import Position, Token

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
