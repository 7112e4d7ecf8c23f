"""Parses GBNF, with the meaning that llama.cpp gives it."""

import math
import re
from typing import NamedTuple, NoReturn

from ..errors import ConstraintError
from ..terms.algebra import (
    ANY_TEXT,
    Term,
    chars,
    concat,
    literal,
    non_empty,
    repeat,
    union,
    without,
)
from ..terms.chars import UNICODE, CharSet
from ..terms.rules import Definitions, Reference
from ..tokens.vocabulary import Vocabulary
from .classes import POSIX_CLASSES

_MAX_DEPTH = 128
_TOKEN = re.compile(
    r"""(?P<blank>[\s\ufeff]+|\#[^\r\n]*)
      | (?P<text>"(?:\\.|[^"\\])*+")
      | (?P<class>\[(?:\\.|[^\]\\])*+\])
      | (?P<name>[A-Za-z0-9_-]+)
      | (?P<token>!?<[^<>\s]+>)
      | (?P<count>[*+?]|\{[^{}\n]*\})
      | (?P<mark>::=|.)""",
    re.VERBOSE | re.DOTALL,
)
_CHAR = re.compile(r"\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\.|.", re.DOTALL)
_COUNT = re.compile(r"\{\s*([0-9]{0,9})\s*(,\s*([0-9]{0,9})\s*)?\}")
_SIMPLE_COUNTS = {"*": (0, math.inf), "+": (1, math.inf), "?": (0, 1)}
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_STRAY = {
    '"': "this string is not closed",
    "[": "this character class is not closed",
    "]": r"this ']' closes no class; within one, write \] for it, and ranges for POSIX classes",
}


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int


def parse_gbnf(text: str, vocabulary: Vocabulary, warnings: list[str]) -> Definitions:
    return _Parser(text, vocabulary, warnings).parse()


class _Parser:
    def __init__(self, text: str, vocabulary: Vocabulary, warnings: list[str]) -> None:
        self._text = text
        self._vocabulary = vocabulary
        found = (_Token(m.lastgroup or "", m[0], m.start()) for m in _TOKEN.finditer(text))
        self._tokens = [token for token in found if token.kind != "blank"]
        self._tokens += [_Token("end", "", len(text))] * 2
        self._at = 0
        self._uses: dict[str, tuple[Reference, _Token]] = {}
        self._warnings = warnings

    def parse(self) -> Definitions:
        rules: Definitions = {}
        while self._peek().kind != "end":
            if not self._at_definition():
                self._fail(self._peek(), f"expected `name ::=`, found {self._peek().text!r}")
            name, _ = self._next().text, self._next()
            if name in rules:
                self._warnings.append(f"The rule {name!r} is defined twice. The last one counts.")
            rules[name] = self._alternatives(0)
        for name, (_, token) in self._uses.items():
            if name not in rules:
                self._fail(token, f"the rule {name!r} is not defined")
        if "root" not in rules:
            raise ConstraintError("There is no rule named 'root' to start from.")
        return rules

    def _fail(self, token: _Token, problem: str) -> NoReturn:
        raise ConstraintError.in_grammar(self._text, token.offset, problem)

    def _peek(self) -> _Token:
        return self._tokens[self._at]

    def _next(self) -> _Token:
        self._at += 1
        return self._tokens[self._at - 1]

    def _at_definition(self) -> bool:
        return self._peek().kind == "name" and self._tokens[self._at + 1].text == "::="

    def _alternatives(self, depth: int) -> Term:
        branches = [self._sequence(depth)]
        while self._peek().text == "|":
            self._next()
            branches.append(self._sequence(depth))
        return union(branches)

    def _sequence(self, depth: int) -> Term:
        terms = []
        while self._peek().text not in ("", "|", ")") and not self._at_definition():
            term = self._symbol(self._next(), depth)
            while self._peek().kind == "count":
                term = repeat(term, *self._counts(self._next()))
            terms.append(term)
        return concat(*terms)

    def _symbol(self, token: _Token, depth: int) -> Term:
        if token.kind == "text":
            return self._literal(token)
        if token.kind == "class" or token.text == ".":
            return chars(self._class(token) & self._vocabulary.alphabet)
        if token.kind == "name":
            return self._uses.setdefault(token.text, (Reference(token.text), token))[0]
        if token.kind == "token":
            return self._token_reference(token)
        if token.text == "(":
            return self._group(token, depth + 1)
        return self._fail(token, _STRAY.get(token.text, f"unexpected {token.text!r}"))

    def _group(self, opening: _Token, depth: int) -> Term:
        if depth > _MAX_DEPTH:
            self._fail(opening, f"groups are nested more than {_MAX_DEPTH} deep")
        body = self._alternatives(depth)
        return body if self._next().text == ")" else self._fail(opening, "this '(' is not closed")

    def _counts(self, token: _Token) -> tuple[int, float]:
        if token.text in _SIMPLE_COUNTS:
            return _SIMPLE_COUNTS[token.text]
        found = _COUNT.fullmatch(token.text)
        if not found or not (found[1] or found[3]):
            self._fail(token, f"{token.text} is not a count such as {{2}}, {{2,}} or {{2,5}}")
        low = int(found[1] or 0)
        high = low if not found[2] else int(found[3]) if found[3] else math.inf
        return (low, high) if low <= high else self._fail(token, "the counts are out of order")

    def _literal(self, token: _Token) -> Term:
        text = "".join(self._character(token, char) for char in _CHAR.findall(token.text[1:-1]))
        spellable = all(char in self._vocabulary.alphabet for char in text)
        return literal(text) if spellable else union([])

    def _class(self, token: _Token) -> CharSet:
        if token.text == ".":
            return UNICODE
        if token.text == "[]":  # llama.cpp reads it as the empty text, and others as no text
            self._fail(token, r'this class is empty; write "" for no text, or \] for a member')
        if token.text[1] == token.text[-2] == ":" and token.text[2:-2] in POSIX_CLASSES:
            self._warnings.append(f"{token.text} lists characters. GBNF has no POSIX classes.")
        negated = token.text.startswith("[^")
        written = _CHAR.findall(token.text[1 + negated : -1])
        ranges, at = [], 0
        while at < len(written):
            end = at + 2 if written[at + 1 : at + 2] == ["-"] and at + 2 < len(written) else at
            first, last = (ord(self._character(token, written[i])) for i in (at, end))
            if first > last:
                self._fail(token, f"the range {written[at]}-{written[end]} is out of order")
            ranges.append((first, last))
            at = end + 1
        members = CharSet.from_ranges(ranges)
        return ~members if negated else members

    def _character(self, token: _Token, written: str) -> str:
        if len(written) > 2:
            code = int(written[2:], 16)
            return chr(code) if code < 0x110000 else self._fail(token, f"{written} is no character")
        if len(written) == 2 and written[1].isalnum() and written[1] not in _CONTROLS:
            self._fail(token, f"unknown or incomplete escape {written}")
        return _CONTROLS.get(written[1], written[1]) if len(written) == 2 else written

    def _token_reference(self, token: _Token) -> Term:
        """`<name>` or `<[id]>`. A special token means itself, and any other one its text."""
        name = token.text.lstrip("!")
        numbered = re.fullmatch(r"<\[([0-9]{1,9})\]>", name)
        number = int(numbered[1]) if numbered else self._vocabulary.token_id(name)
        if number is None or number >= self._vocabulary.size:
            self._fail(token, f"this model has no token {name}")
        text = self._vocabulary.stand_in(number)
        if token.text.startswith("!"):
            return self._run_without(token, text if self._vocabulary.token_bytes(number) else None)
        if text is None:
            self._fail(token, f"{name} ends the answer or is part of a character; leave it out")
        return literal(text)

    def _run_without(self, token: _Token, text: str | None) -> Term:
        count = self._next().text
        if count not in ("*", "+"):
            self._fail(token, f"write {token.text}* or {token.text}+; tokens cannot be counted")
        run = ANY_TEXT if text is None else without([text])
        return run if count == "*" else non_empty(run)
