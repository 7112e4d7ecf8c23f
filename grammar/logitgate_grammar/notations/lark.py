"""Reads a user's grammar in Lark's notation, with Lark's own parser."""

import re

import lark

from ..errors import ConstraintError
from ..terms.algebra import Term, concat, repeat, union
from ..terms.chars import CharSet
from ..terms.rules import Definitions, Reference
from ..work import native
from .regex import parse_pattern

_IMPORT = re.compile(r"%import(?![ \t]+common\b(?:\.[A-Z_0-9]+(?![\w.])|[ \t]*\())")
_LAZY = re.compile(r"(?<!\\)[*+]\?")
_LAZY_PATTERNS_OF_COMMON = {
    r'".*?(?<!\\)(\\\\)*?"': r'"([^"\\\n]|\\.)*"',
    r"/\*(.|" + "\n" + r")*?\*/": r"/\*([^*]|\*+[^*/])*\*+/",
}


def parse_lark(text: str, alphabet: CharSet) -> Definitions:
    parser = _load(text)
    terminals = {
        t.name: _terminal(t.name, t.pattern.to_regexp(), alphabet) for t in parser.terminals
    }
    blank = repeat(union(terminals[name] for name in parser.ignore_tokens))
    symbols: dict[str, Term] = {name: concat(term, blank) for name, term in terminals.items()}
    bodies: dict[str, list[Term]] = {}
    for rule in parser.rules:
        parts = [symbols.setdefault(s.name, Reference(f"<{s.name}>")) for s in rule.expansion]
        bodies.setdefault(f"<{rule.origin.name}>", []).append(concat(*parts))
    definitions = {name: union(options) for name, options in bodies.items()}
    used = (symbol.name for symbol in symbols.values() if isinstance(symbol, Reference))
    if undefined := next((name for name in used if name not in definitions), None):
        raise ConstraintError(f"Invalid Lark grammar: {undefined} is declared but not defined.")
    return definitions | {"start": concat(blank, Reference("<start>"))}


def _load(text: str) -> lark.Lark:
    if _IMPORT.search(text):  # any other import would read this machine's files
        raise ConstraintError("Invalid Lark grammar: it may import only from `common`.")
    try:
        return native(lambda: lark.Lark(text, parser="earley", lexer="dynamic"))
    except (
        lark.LarkError,
        re.error,
        AssertionError,
        ValueError,
        LookupError,
        ImportError,
    ) as error:
        raise ConstraintError(f"Invalid Lark grammar: {str(error).strip():.300}") from error


def _terminal(name: str, pattern: str, alphabet: CharSet) -> Term:
    pattern = _LAZY_PATTERNS_OF_COMMON.get(pattern, pattern)
    try:
        if _LAZY.search(pattern):
            raise ConstraintError("Lazy quantifiers are not supported. Say what may not occur.")
        return parse_pattern(pattern, alphabet=alphabet)
    except ConstraintError as error:
        raise ConstraintError(f"Invalid Lark grammar, in the terminal {name}: {error}") from None
