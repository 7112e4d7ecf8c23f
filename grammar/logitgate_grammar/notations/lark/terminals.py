"""Turns Lark's terminals, and references to a model's tokens, into terms."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

from ...errors import ConstraintError
from ...terms.algebra import ANY_CHAR, Term, concat, intersect, literal, negate, repeat, union
from ...terms.chars import CharSet
from ...tokens.vocabulary import Vocabulary
from ..regex import parse_terminal
from .substrings import runs_of
from .syntax import (
    Expression,
    Json,
    Lazy,
    Name,
    Operation,
    ParsedGrammar,
    Pattern,
    Recurring,
    Special,
    Substrings,
    outline,
)

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_MAX_TOKENS = 2048
_MAX_PATTERN = 1 << 22
_NEEDS_GROUP = re.compile(r"\||\(\?[a-z-]+\)")


def special_term(node: Special, vocabulary: Vocabulary) -> Term:
    """A special token means itself, and any other one its text."""
    return union(literal(_text(token, node, vocabulary)) for token in _tokens(node, vocabulary))


def closing_text(node: Special, vocabulary: Vocabulary) -> str | None:
    """The text of a named token such as `</think>`, where a pattern could also write that text."""
    token = vocabulary.token_id(node.text)
    return vocabulary.decode([token]) or None if token is not None else None


def _tokens(node: Special, vocabulary: Vocabulary) -> list[int | None]:
    if not (node.text.startswith("<[") and node.text.endswith("]>")):
        return [vocabulary.token_id(node.text)]
    if node.text[2] in "^*":
        node.place.fail(
            "<[^...]> and <[*]> are not supported, since grammars here count characters"
        )
    tokens: list[int | None] = []
    for listed in node.text[2:-2].split(","):
        found = _RANGE.fullmatch(listed)
        numbers = range(int(found[1]), int(found[2] or found[1]) + 1) if found else ()
        if not numbers:
            node.place.fail("token numbers are written as in <[7]> or <[7,10-20]>")
        if len(tokens) + len(numbers) > _MAX_TOKENS:
            node.place.fail(f"a list of more than {_MAX_TOKENS:,} tokens is not supported")
        tokens += numbers
    return tokens


def _text(token: int | None, node: Special, vocabulary: Vocabulary) -> str:
    if token is None or token >= vocabulary.size:
        node.place.fail(f"this model has no token {node.text if token is None else token}")
    return vocabulary.stand_in(token) or node.place.fail(
        f"token {token}, in {node.text}, ends the answer or is part of a character; leave it out"
    )


class Terminals:
    """A terminal is one pattern wherever it can be, so that a lookaround sees all its pieces."""

    def __init__(self, grammar: ParsedGrammar, alphabet: CharSet) -> None:
        self._grammar = grammar
        self._alphabet = alphabet
        self._patterns: dict[Expression, str | None] = {}
        self._terms: dict[tuple[Expression, bool], Term] = {}
        self._open_names: set[str] = set()

    def term(self, node: Expression, surely: bool = True) -> Term:
        """`surely` is as in `parse_pattern`."""
        if (node, surely) not in self._terms:
            self._terms[node, surely] = self._make_term(node, surely)
        return self._terms[node, surely]

    def _make_term(self, node: Expression, surely: bool) -> Term:
        pattern = self._pattern(node)
        match node:
            case Name():
                return self.term(self._grammar.look_up(node).body, surely)
            case _ if pattern is not None:
                return self._parse(pattern, node, surely)
            case Substrings():
                return runs_of(node.chunks, self._alphabet)
            case Recurring():
                return repeat(self.term(node.body, surely), node.low, node.high)
            case Lazy():
                matches = self.term(node.body, surely)
                return intersect(matches, negate(concat(matches, repeat(ANY_CHAR, 1))))
        assert isinstance(node, Operation)
        return self._combine(node, surely)

    def _combine(self, node: Operation, surely: bool) -> Term:
        if node.operator == "~":
            return negate(self.term(node.parts[0], not surely))
        parts = [self.term(part, surely) for part in node.parts]
        if node.operator == "|":
            return union(parts)
        return intersect(*parts) if node.operator == "&" else concat(*parts)

    def _parse(self, pattern: str, node: Expression, surely: bool = True) -> Term:
        try:
            return parse_terminal(pattern, surely, self._alphabet)
        except ConstraintError as error:
            problem = str(error).partition(": ")[2] or str(error)
            node.place.fail(f"in this pattern, {problem.removesuffix('.')}")

    def _pattern(self, node: Expression) -> str | None:
        """None if it holds something that no pattern can say."""
        if node not in self._patterns:
            pattern = self._patterns[node] = self._make_pattern(node)
            if pattern and len(pattern) > _MAX_PATTERN:
                node.place.fail("this terminal is too long once its parts are written out")
        return self._patterns[node]

    def _make_pattern(self, node: Expression) -> str | None:
        match node:
            case Pattern():
                self._parse(node.text, node)  # so that a fault is found at its own place
                return f"(?:{node.text})" if _NEEDS_GROUP.search(outline(node.text)) else node.text
            case Name():
                with self._entering(node) as body:
                    return self._pattern(body)
            case Recurring():
                body_pattern, high = self._pattern(node.body), node.high
                counts = f"{{{node.low},{'' if high == math.inf else high}}}"
                return None if body_pattern is None else f"(?:{body_pattern}){counts}"
            case Operation():
                return self._join(node)
            case Lazy() | Substrings():
                return None
        kind = "%json" if isinstance(node, Json) else "a special token"
        return node.place.fail(f"{kind} cannot be part of a terminal or of a lazy rule")

    def _join(self, node: Operation) -> str | None:
        parts = [part for part in map(self._pattern, node.parts) if part is not None]
        if len(parts) < len(node.parts) or node.operator in ("&", "~"):
            return None
        return f"(?:{'|'.join(parts)})" if node.operator == "|" else "".join(parts)

    @contextmanager
    def _entering(self, name: Name) -> Iterator[Expression]:
        body = self._grammar.look_up(name).body
        if not name.is_terminal:
            name.place.fail(f"{name.title} cannot be part of a terminal or of a lazy rule")
        if name.text in self._open_names:
            name.place.fail(f"{name.title} holds itself, which only a rule may do")
        self._open_names.add(name.text)
        yield body
        self._open_names.remove(name.text)
