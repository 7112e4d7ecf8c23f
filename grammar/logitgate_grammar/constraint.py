"""Compiles a source into a constraint, from which each sequence gets a processor."""

import sys
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import NamedTuple
from weakref import WeakValueDictionary

from .composed.compiler import compile_language
from .composed.parts import PartReader, Span, last_spans
from .composed.state import ComposedState
from .decoding.fast import FastPath, FastPathWithStopTokens
from .decoding.interface import Options, Respelling
from .decoding.processor import Processor
from .decoding.progress import Progress
from .decoding.respelling import Respeller
from .decoding.transitions import TransitionCache
from .decoding.witness import Prefix, Witness, first_witness
from .errors import BudgetError, ConstraintError
from .masks.lark_writer import LarkWriter
from .masks.matcher import MaskGrammar, Matcher
from .passages import Passages
from .sources import Source
from .state import MAX_ENDING, Bind, State
from .tokens.vocabulary import Vocabulary
from .work import MAX_COMPILE_WORK, TooInvolvedError, WorkLimit

RECURSION_LIMIT = 6000
"""Python's default of 1,000 is too low for a schema that is nested 128 deep."""
_MAX_FORCED_PREFIX = 8192


class ForcedPrefix(NamedTuple):
    """What `Processor.start` gives with jumps on, if no part's limit is reached within it."""

    tokens: tuple[int, ...] = ()
    """Without an end token."""
    least_budget: int = 0
    """Under a smaller one, it may be spelled in another way."""
    is_whole: bool = False
    """Whether the answer ends with it."""
    spans: tuple[Span, ...] = ()


class Constraint:
    """Safe to share between sequences and threads."""

    def __init__(self, source: Source, vocabulary: Vocabulary) -> None:
        writer = LarkWriter()
        language = compile_language(source, vocabulary, writer)
        witness = first_witness(language.start, vocabulary)
        if witness is None:
            raise ConstraintError(
                "The constraint is unsatisfiable: no answer was found that meets it, that this "
                f"model's vocabulary can spell, and that is under {MAX_ENDING:,} characters."
            )
        lark = writer.grammar(language.rule)
        self.vocabulary = vocabulary
        self.warnings = language.warnings
        self.size_bytes = 200_000 + 200 * len(lark) + 10 * len(witness.data)
        """An estimate of its memory, less the caches that `limit_caches` bounds."""
        self._grammar = MaskGrammar(lark, language.start, vocabulary, language.has_sql)
        self._bind = language.bind
        self._bound: WeakValueDictionary[tuple[str, ...], Constraint] = WeakValueDictionary()
        self._begin(language.start, witness)

    def _begin(self, start: State, witness: Witness) -> None:
        self.min_tokens = len(witness.tokens)
        """The smallest budget that it accepts, not counting EOS."""
        self.shortest = self.vocabulary.decode(witness.tokens)
        self._start = start
        self._witness = witness
        self._transitions: dict[tuple[bool, bool], TransitionCache] = defaultdict(TransitionCache)
        self.forced_prefix = self._find_forced_prefix()

    @property
    def needs_passages(self) -> bool:
        """Whether it has `x-quote`, so that only the result of `quoting` can give answers."""
        return self._bind is not None

    def quoting(self, *passages: str) -> "Constraint":
        """This constraint, with its quotes taken from these texts. Nothing is compiled again.

        Raises `ConstraintError` if they lack a quote that every answer needs.
        """
        if self._bind is None:
            return self
        if (bound := self._bound.get(passages)) is None:
            bound = self._bound[passages] = self._bound_to(passages, self._bind)
        return bound

    def _bound_to(self, texts: tuple[str, ...], bind: Bind) -> "Constraint":
        alphabet = self.vocabulary.alphabet
        passages = Passages(texts, lambda char: char < " " or char in alphabet)  # those are escaped
        lacking: list[str] = []
        try:
            with WorkLimit(MAX_COMPILE_WORK):
                start = bind(passages, lacking)
                witness = first_witness(start, self.vocabulary)
        except TooInvolvedError:
            raise ConstraintError("The search for quotes that fit takes too long.") from None
        if witness is None:
            reason = " ".join(lacking[:3]) or "The text has too few different quotes that fit."
            raise ConstraintError(f"No valid answer can be quoted from the text. {reason}")
        bound = copy(self)
        bound.warnings += tuple(lacking)
        bound._grammar, bound._bind = self._grammar.quoting(), None
        bound._begin(start, witness)
        return bound

    def _check_passages(self) -> None:
        if self.needs_passages:
            raise ConstraintError("The schema has x-quote, and was given no text to quote from.")

    def _find_forced_prefix(self) -> ForcedPrefix:
        if self.min_tokens < _MAX_FORCED_PREFIX and not self.needs_passages:
            self.processor(2 * _MAX_FORCED_PREFIX).start()
        if (edge := self._transitions[True, True].forced_prefix) is None:
            return ForcedPrefix()
        is_whole = edge.end_token is not None
        return ForcedPrefix(tuple(edge.tokens), edge.needs + 1, is_whole, tuple(edge.spans))

    def accepts(self, text: str) -> bool:
        """Whether `text` is an answer that this constraint can give."""
        self._check_passages()
        state = self._start.feed(text.encode())
        return state is not None and state.accepting

    def parts(self, tokens: Sequence[int]) -> list[tuple[str, str]]:
        """The name and text of each `Named` part in an answer, which may be unfinished."""
        data = b"".join(self.vocabulary.pieces[token] for token in tokens)
        reader = self.part_reader()
        parts: list[tuple[str | None, str]] = []
        for name, text, opens in [*reader.read(data), *reader.finish()]:
            parts.append((name, text if opens else parts.pop()[1] + text))
        return [(name, text) for name, text in parts if name is not None]

    def spans(self, data: bytes) -> list[Span]:
        """How a whole composed answer divides. It takes `Vocabulary.pieces`."""
        if not isinstance(state := self._start.feed(data), ComposedState):
            raise ValueError("The text does not meet a composed constraint.")
        return last_spans(state, 0)

    def part_reader(self) -> PartReader:
        """Divides one composed answer into its parts while it is written."""
        if not isinstance(self._start, ComposedState):
            raise TypeError("Only a composed constraint has parts.")
        return PartReader(self._start)

    def processor(
        self,
        max_tokens: int,
        jump: bool = True,
        *,
        close: bool = True,
        min_tokens: int = 0,
        stop: Sequence[str] = (),
        part_limits: Mapping[str, int] | None = None,
        unclosed_parts: Collection[str] = (),
        mend: bool | None = None,
        stop_tokens: Collection[int] = (),
        keep_stop: bool = False,
        respelling: Respelling | None = None,
    ) -> Processor:
        """A processor for one answer. `Options` explains these. By default it mends if it jumps."""
        return self.processor_with(
            Options(
                max_tokens,
                jump,
                close=close,
                min_tokens=min_tokens,
                stop=stop,
                keep_stop=keep_stop,
                stop_tokens=stop_tokens,
                part_limits=part_limits or {},
                unclosed_parts=unclosed_parts,
                mend=jump if mend is None else mend,
                respelling=respelling,
            )
        )

    def processor_with(self, options: Options) -> Processor:
        self._check_passages()
        may_overrun = not options.close or self._start.part in options.unclosed_parts
        if options.max_tokens < (0 if may_overrun else self.min_tokens):
            raise BudgetError(options.max_tokens, self.min_tokens)
        prefix = Prefix(self.vocabulary, Matcher(self._grammar), self._start, self._witness)
        path = FastPathWithStopTokens if options.stop_tokens else FastPath
        steps = path(
            Progress(prefix, self.vocabulary, options),
            self._transitions[options.jump, options.mend],
        )
        return Processor(Respeller(steps, options.respelling) if options.respelling else steps)


def compile_constraint(source: Source, vocabulary: Vocabulary) -> Constraint:
    """Raises `ConstraintError` unless all of `source` can be enforced."""
    try:
        return Constraint(source, vocabulary)
    except RecursionError:
        if sys.getrecursionlimit() >= RECURSION_LIMIT:
            raise ConstraintError("The constraint is nested too deeply. Flatten it.") from None
    sys.setrecursionlimit(RECURSION_LIMIT)  # only for such a source, since it is the process's
    return compile_constraint(source, vocabulary)
