"""Turns a Lark grammar's rules into one term."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ...errors import ConstraintError
from ...sources import JsonSchema, LarkGrammar
from ...terms.algebra import EMPTY_TEXT, Term, concat, non_empty, optional, repeat, union
from ...terms.rules import Definitions, Reference, link
from ...tokens.vocabulary import Vocabulary
from .parser import parse_grammar
from .rivals import Lexeme, settle_rivals
from .schemas import located, locating, source_of
from .syntax import (
    Expression,
    Json,
    Lazy,
    Name,
    Operation,
    ParsedGrammar,
    Position,
    Recurring,
    Special,
)
from .terminals import Terminals, closing_text, special_term

Embedder = Callable[[JsonSchema], tuple[Term, tuple[str, ...]]]
"""Compiles a schema to a term that stands for it. Its warnings come second."""

_Argument = Term | str
"""What a template's parameter stands for. A string names another template."""

_MAX_INSTANCES = 10_000


def parse_lark(
    source: LarkGrammar, vocabulary: Vocabulary, warnings: list[str], embed: Embedder
) -> Term:
    def with_keys(schema: JsonSchema) -> tuple[Term, tuple[str, ...]]:
        return embed(replace(schema, extra_keys=source.extra_keys))

    grammar = parse_grammar(text := source.text, warnings)
    if "start" not in grammar.definitions:
        raise ConstraintError("There is no rule named 'start' to start from.")
    return _Builder(grammar, vocabulary, warnings, with_keys).build(
        Name(Position(text, 0), "start")
    )


class _Builder:
    """It reads only what `start` reaches."""

    def __init__(
        self, grammar: ParsedGrammar, vocabulary: Vocabulary, warnings: list[str], embed: Embedder
    ) -> None:
        self._grammar = grammar
        self._vocabulary = vocabulary
        self._warnings = warnings
        self._embed = embed
        self._terminals = Terminals(grammar, vocabulary.alphabet)
        self._references: dict[Expression | tuple[_Argument, ...], Reference] = {}
        self._lexemes: dict[str, Lexeme] = {}
        self._queue: list[tuple[str, Expression, dict[str, _Argument]]] = []

    def build(self, start: Name) -> Term:
        root = self._rule(start, {})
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
            term, text = special_term(node, self._vocabulary), closing_text(node, self._vocabulary)
            return Lexeme(term, node.place, is_text=False, closing_text=text)
        return Lexeme(self._terminals.term(node), node.place, is_lazy=isinstance(node, Lazy))

    def _schema(self, node: Json) -> Term:
        source = source_of(node)
        with locating(node):
            term, warnings = self._embed(source)
        self._warnings += (located(node, warning) for warning in warnings)
        return term
