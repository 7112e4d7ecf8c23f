"""Turns a Lark grammar's rules, terminals and references to a model's tokens into one term."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

from ...errors import ConstraintError
from ...sources import JsonSchema, LarkGrammar
from ...terms.algebra import (
    ANY_CHAR,
    EMPTY_TEXT,
    NOTHING,
    Term,
    concat,
    intersect,
    literal,
    negate,
    non_empty,
    optional,
    repeat,
    union,
)
from ...terms.chars import CharSet
from ...terms.rules import Definitions, Reference, link
from ...tokens.vocabulary import Vocabulary
from ..regex import parse_terminal
from ..scanning import Position
from .rivals import Lexeme, settle_rivals
from .schemas import located, locating, source_of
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
    parse_grammar,
)

Embedder = Callable[[JsonSchema], tuple[Term, tuple[str, ...]]]
"""Compiles a schema to a term that stands for it. Its warnings come second."""

_Argument = Term | str
"""What a template's parameter stands for. A string names another template."""

_MAX_INSTANCES = 10_000
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_TRIE_DEPTH = 8
_MAX_TOKENS = 2048
_MAX_PATTERN = 1 << 22
_NEEDS_GROUP = re.compile(r"\||\(\?[a-z-]+\)")


class LarkBuilder:
    """It reads only what `start` reaches."""

    def __init__(
        self, source: LarkGrammar, vocabulary: Vocabulary, warnings: list[str], embed: Embedder
    ) -> None:
        self._source = source
        self._grammar = grammar = parse_grammar(source.text, warnings)
        self._vocabulary = vocabulary
        self._warnings = warnings
        self._embed = embed
        self._terminals = _Terminals(grammar, vocabulary.alphabet)
        self._references: dict[Expression | tuple[_Argument, ...], Reference] = {}
        self._lexemes: dict[str, Lexeme] = {}
        self._queue: list[tuple[str, Expression, dict[str, _Argument]]] = []

    def build(self) -> Term:
        if "start" not in self._grammar.definitions:
            raise ConstraintError("There is no rule named 'start' to start from.")
        root = self._rule(Name(Position(self._source.text, 0), "start"), {})
        # The queue grows meanwhile.
        rules = {name: self._term(body, bound) for name, body, bound in self._queue}
        ignored = union(map(self._terminals.term, self._grammar.ignored))
        options = self._grammar.options
        is_once = options.get("ignore_once", False)
        blank = optional(ignored) if is_once else repeat(ignored)
        lexemes: Definitions = {
            name: optional(concat(non_empty(term), blank))
            if is_once and term.nullable
            else concat(term, blank)
            for name, term in settle_rivals(rules, self._lexemes).items()
        }
        opening = blank if options.get("allow_initial_skip", True) else EMPTY_TEXT
        return link(rules | lexemes | {"": concat(opening, root)}, "")

    def _term(self, node: Expression, bound: Mapping[str, _Argument]) -> Term:
        match node:
            case Operation(operator="sequence"):
                return concat(*(self._term(part, bound) for part in node.parts))
            case Operation(operator="|"):
                return union([self._term(part, bound) for part in node.parts])
            case Recurring():
                return repeat(self._term(node.body, bound), node.low, node.high)
            case Name(is_terminal=False):
                return self._rule(node, bound)
        if node not in self._references:
            self._references[node] = Reference(f"#{len(self._references)}")
            self._lexemes[self._references[node].name] = self._lexeme(node)
        return self._references[node]

    def _rule(self, use: Name, bound: Mapping[str, _Argument]) -> Term:
        meant = bound.get(use.text, use.text)
        if isinstance(meant, Term):
            return use.place.fail(f"{use.text!r} is no template") if use.arguments else meant
        name = Name(use.place, meant)
        definition = self._grammar.look_up(name)
        if len(use.arguments) != (wanted := len(definition.parameters)):
            use.place.fail(f"{name.title} takes {wanted} arguments, not {len(use.arguments)}")
        arguments = [self._argument(argument, bound) for argument in use.arguments]
        if (key := (meant, *arguments)) not in self._references:
            if len(self._queue) > len(self._grammar.definitions) + _MAX_INSTANCES:
                use.place.fail(f"templates are used in more than {_MAX_INSTANCES:,} ways")
            self._references[key] = reference = Reference(f"{meant}#{len(self._references)}")
            inner = dict(zip(definition.parameters, arguments, strict=True))
            self._queue.append((reference.name, definition.body, inner))
        return self._references[key]

    def _argument(self, node: Expression, bound: Mapping[str, _Argument]) -> _Argument:
        if isinstance(node, Name) and not node.arguments:
            if node.text in bound:
                return bound[node.text]
            if self._grammar.look_up(node).parameters:
                return node.text
        return self._term(node, bound)

    def _lexeme(self, node: Expression) -> Lexeme:
        if isinstance(node, Json):
            return Lexeme(self._schema(node), node.place, is_text=False)
        if isinstance(node, Special):
            term, text = (
                _special_term(node, self._vocabulary),
                _closing_text(node, self._vocabulary),
            )
            return Lexeme(term, node.place, is_text=False, closing_text=text)
        return Lexeme(self._terminals.term(node), node.place, is_lazy=isinstance(node, Lazy))

    def _schema(self, node: Json) -> Term:
        source = replace(source_of(node), extra_keys=self._source.extra_keys)
        with locating(node):
            term, warnings = self._embed(source)
        self._warnings += (located(node, warning) for warning in warnings)
        return term


def _special_term(node: Special, vocabulary: Vocabulary) -> Term:
    """A special token means itself, and any other one its text."""
    return union(literal(_text(token, node, vocabulary)) for token in _tokens(node, vocabulary))


def _closing_text(node: Special, vocabulary: Vocabulary) -> str | None:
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


class _Terminals:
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
                return _runs_of(node.chunks, self._alphabet)
            case Recurring():
                return repeat(self.term(node.body, surely), node.low, node.high)
            case Lazy():
                matches = self.term(node.body, surely)
                return intersect(matches, negate(concat(matches, repeat(ANY_CHAR, 1))))
            case Operation(operator="~"):
                return negate(self.term(node.parts[0], not surely))
        assert isinstance(node, Operation)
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
                return self._named(node)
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

    def _named(self, name: Name) -> str | None:
        body = self._grammar.look_up(name).body
        if not name.is_terminal:
            name.place.fail(f"{name.title} cannot be part of a terminal or of a lazy rule")
        if name.text in self._open_names:
            name.place.fail(f"{name.title} holds itself, which only a rule may do")
        self._open_names.add(name.text)
        pattern = self._pattern(body)
        self._open_names.remove(name.text)
        return pattern


def _runs_of(chunks: list[str], alphabet: CharSet) -> Term:
    """A trie of how runs begin, since a plain union of them would make every derivative slow."""

    def text(start: int, end: int) -> Term:
        joined = "".join(chunks[start:end])
        return literal(joined) if all(char in alphabet for char in joined) else NOTHING

    @cache
    def beginnings(start: int, end: int) -> Term:
        """It strides by powers of two, which keeps the term shallow and lets starts share it."""
        if end - start < 2:
            return optional(text(start, end))
        longest = 1 << (end - start - 1).bit_length() - 1
        middle = start + min(start & -start or longest, longest)
        further = concat(text(start, middle), beginnings(middle, end))
        return union([beginnings(start, middle), further])

    def trie(starts: list[int], depth: int) -> Term:
        if len(starts) == 1 or depth == _TRIE_DEPTH:
            return union(beginnings(start, len(chunks)) for start in starts)
        onward: dict[Term, list[int]] = {}
        for start in (start for start in starts if start < len(chunks)):
            onward.setdefault(text(start, start + 1), []).append(start + 1)
        return optional(union(concat(head, trie(ends, depth + 1)) for head, ends in onward.items()))

    return trie(list(range(len(chunks) + 1)), 0)
