"""Divides a Lark grammar into tokens. The JSON after a directive is part of its token."""

import json
import re
from typing import Any, NamedTuple, NoReturn

from ...errors import ConstraintError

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


class Position(NamedTuple):
    grammar: str
    offset: int

    def error(self, problem: str) -> ConstraintError:
        return ConstraintError.in_grammar(self.grammar, self.offset, problem)

    def fail(self, problem: str) -> NoReturn:
        raise self.error(problem) from None

    @property
    def line(self) -> int:
        return self.grammar.count("\n", 0, self.offset) + 1


class Token(NamedTuple):
    kind: str
    text: str
    place: Position
    value: Any = None
    """What follows a directive that takes JSON."""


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
