"""Parses GBNF, with the meaning that llama.cpp gives it."""

import math
import re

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
from .scanning import MAX_DEPTH, SIMPLE_COUNTS, Position, Token, TokenParser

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
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_STRAY = {
    '"': "this string is not closed",
    "[": "this character class is not closed",
    "]": r"this ']' closes no class; within one, write \] for it, and ranges for POSIX classes",
}


class GbnfParser(TokenParser):
    def __init__(self, text: str, vocabulary: Vocabulary, warnings: list[str]) -> None:
        found = (m for m in _TOKEN.finditer(text) if m.lastgroup != "blank")
        tokens = [Token(m.lastgroup or "", m[0], Position(text, m.start())) for m in found]
        super().__init__([*tokens, Token("end", "", Position(text, len(text)))], warnings)
        self._vocabulary = vocabulary
        self._uses: dict[str, tuple[Reference, Token]] = {}

    def parse(self) -> Definitions:
        rules: Definitions = {}
        while self.peek().kind != "end":
            if not self._at_definition():
                self.peek().place.fail(f"expected `name ::=`, found {self.peek().text!r}")
            name, _ = self.next().text, self.next()
            if name in rules:
                self._warnings.append(f"The rule {name!r} is defined twice. The last one counts.")
            rules[name] = self._alternatives(0)
        for name, (_, token) in self._uses.items():
            if name not in rules:
                token.place.fail(f"the rule {name!r} is not defined")
        if "root" not in rules:
            raise ConstraintError("There is no rule named 'root' to start from.")
        return rules

    def _at_definition(self) -> bool:
        return self.peek().kind == "name" and self.peek(1).text == "::="

    def _alternatives(self, depth: int) -> Term:
        branches = [self._sequence(depth)]
        while self.take("|"):
            branches.append(self._sequence(depth))
        return union(branches)

    def _sequence(self, depth: int) -> Term:
        terms = []
        while self.peek().text not in ("", "|", ")") and not self._at_definition():
            term = self._symbol(self.next(), depth)
            while self.peek().kind == "count":
                term = repeat(term, *self._counts(self.next()))
            terms.append(term)
        return concat(*terms)

    def _symbol(self, token: Token, depth: int) -> Term:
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
        return token.place.fail(_STRAY.get(token.text, f"unexpected {token.text!r}"))

    def _group(self, opening: Token, depth: int) -> Term:
        if depth > MAX_DEPTH:
            opening.place.fail(f"groups are nested more than {MAX_DEPTH} deep")
        body = self._alternatives(depth)
        return body if self.next().text == ")" else opening.place.fail("this '(' is not closed")

    def _counts(self, token: Token) -> tuple[int, float]:
        if token.text in SIMPLE_COUNTS:
            return SIMPLE_COUNTS[token.text]
        found = _COUNT.fullmatch(token.text)
        if not found or not (found[1] or found[3]):
            token.place.fail(f"{token.text} is not a count such as {{2}}, {{2,}} or {{2,5}}")
        low = int(found[1] or 0)
        high = low if not found[2] else int(found[3]) if found[3] else math.inf
        return (low, high) if low <= high else token.place.fail("the counts are out of order")

    def _literal(self, token: Token) -> Term:
        text = "".join(self._character(token, char) for char in _CHAR.findall(token.text[1:-1]))
        spellable = all(char in self._vocabulary.alphabet for char in text)
        return literal(text) if spellable else union([])

    def _class(self, token: Token) -> CharSet:
        if token.text == ".":
            return UNICODE
        if token.text == "[]":  # llama.cpp reads it as the empty text, and others as no text
            token.place.fail(r'this class is empty; write "" for no text, or \] for a member')
        if token.text[1] == token.text[-2] == ":" and token.text[2:-2] in POSIX_CLASSES:
            self._warnings.append(f"{token.text} lists characters. GBNF has no POSIX classes.")
        negated = token.text.startswith("[^")
        written = _CHAR.findall(token.text[1 + negated : -1])
        ranges, at = [], 0
        while at < len(written):
            end = at + 2 if written[at + 1 : at + 2] == ["-"] and at + 2 < len(written) else at
            first, last = (ord(self._character(token, written[i])) for i in (at, end))
            if first > last:
                token.place.fail(f"the range {written[at]}-{written[end]} is out of order")
            ranges.append((first, last))
            at = end + 1
        members = CharSet.from_ranges(ranges)
        return ~members if negated else members

    def _character(self, token: Token, written: str) -> str:
        if len(written) > 2:
            code = int(written[2:], 16)
            return chr(code) if code < 0x110000 else token.place.fail(f"{written} is no character")
        if len(written) == 2 and written[1].isalnum() and written[1] not in _CONTROLS:
            token.place.fail(f"unknown or incomplete escape {written}")
        return _CONTROLS.get(written[1], written[1]) if len(written) == 2 else written

    def _token_reference(self, token: Token) -> Term:
        """`<name>` or `<[id]>`. A special token means itself, and any other one its text."""
        name = token.text.lstrip("!")
        numbered = re.fullmatch(r"<\[([0-9]{1,9})\]>", name)
        number = int(numbered[1]) if numbered else self._vocabulary.token_id(name)
        if number is None or number >= self._vocabulary.size:
            token.place.fail(f"this model has no token {name}")
        text = self._vocabulary.stand_in(number)
        if token.text.startswith("!"):
            return self._run_without(token, text if self._vocabulary.token_bytes(number) else None)
        if text is None:
            token.place.fail(f"{name} ends the answer or is part of a character; leave it out")
        return literal(text)

    def _run_without(self, token: Token, text: str | None) -> Term:
        count = self.next().text
        if count not in ("*", "+"):
            token.place.fail(f"write {token.text}* or {token.text}+; tokens cannot be counted")
        run = ANY_TEXT if text is None else without([text])
        return run if count == "*" else non_empty(run)
