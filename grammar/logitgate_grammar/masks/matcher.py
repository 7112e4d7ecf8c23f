"""Says which tokens may come next, and which are forced. This is llguidance's part.

Within a string, a mask takes a walk over most of the vocabulary, and depends on little: the place
in the schema and the room that is left. A batch comes by the same few hundred masks, so `MaskCache`
keeps them.

Forced bytes are not always forced tokens: five `)` are `))` and `)))` to a tokenizer, but with a
sixth they begin with `))))`. `other_splits` finds such cases.
"""

import re
from abc import abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cached_property, reduce
from operator import or_
from string import punctuation

from llguidance import LLMatcher, LLParserLimits

from ..errors import ConstraintError
from ..memory import Cache
from ..passages import Quotation
from ..state import State
from ..terms.state import TextState
from ..tokens.speller import Tokens, shared_length
from ..tokens.vocabulary import Vocabulary
from .rows import allow, as_row
from .walker import TrieWalker, by_first_byte, quoting_mask

_ENTRY_BYTES = 512
_LAST_RUN = re.compile(rb" ?[!-/:-@\[-`{-~]{3,}\Z|[ \t\n]{3,}\Z")
_RUN_BYTES = [char.encode() for char in punctuation + " \t\n"]
_LONGEST_RUN, _MOST_REPEATS = 64, 4
_PARSER_ITEMS_BEFORE_WALKING = 8000
_MAX_PARSER_ITEMS = 2_000_000


class MaskCache(Cache):
    def __init__(self) -> None:
        super().__init__()
        self._masks: dict[Hashable, bytes] = {}

    def _forget(self) -> None:
        self._masks = {}

    def get(self, signature: Hashable) -> bytes | None:
        return self._masks.get(signature)

    def put(self, signature: Hashable, mask: bytes) -> None:
        self._masks[signature] = mask
        self.grow(len(mask) + _ENTRY_BYTES)


def other_splits(forced: bytes, state: State, vocabulary: Vocabulary) -> list[Tokens]:
    """The tokenizer's splits of `forced` with each of some ways in which its last run can go on."""
    if not _LAST_RUN.search(forced[-_LONGEST_RUN:]):
        return []
    if (after := state.feed(forced)) is None or after.is_final:
        return []
    tails = (
        byte * count
        for byte in filter(after.feed, _RUN_BYTES)
        for count in range(1, _MOST_REPEATS + 1)
    )
    tokenizer = vocabulary.for_llguidance
    return [tuple(tokenizer.tokenize_bytes(forced + tail)) for tail in filter(after.feed, tails)]


class MaskingState(State):
    """One that narrows llguidance's masks itself."""

    __slots__ = ()

    @abstractmethod
    def mask(self, vocabulary: Vocabulary) -> bytes: ...


class MaskGrammar:
    """A compiled Lark grammar, shared by all the sequences under one constraint."""

    def __init__(
        self, lark: str, start: State, vocabulary: Vocabulary, has_strands: bool = False
    ) -> None:
        self.vocabulary = vocabulary
        can_walk = isinstance(start, TextState)
        limits = LLParserLimits(
            max_items_in_row=100_000,
            initial_lexer_fuel=50_000_000,
            step_lexer_fuel=2_000_000,
            step_max_items=_PARSER_ITEMS_BEFORE_WALKING if can_walk else _MAX_PARSER_ITEMS,
            max_grammar_size=2_000_000,
            precompute_large_lexemes=False,
            verbose_errors=False,
        )
        grammar, tokenizer = LLMatcher.grammar_from_lark(lark), vocabulary.for_llguidance
        self.native = LLMatcher(tokenizer, grammar, log_level=0, limits=limits)
        self.masks = MaskCache()
        self.has_strands = has_strands
        """Whether a quote or a query may narrow its masks."""
        if self.native.is_error():  # llguidance records errors and does not raise them
            reason = self.native.get_error().splitlines()[0][:200]
            raise ConstraintError(f"The constraint is too complex for token masks: {reason}")

    def quoting(self) -> "MaskGrammar":
        """The same grammar for one set of passages. Its masks go when those do."""
        fork = copy(self)
        fork.masks, fork.has_strands = MaskCache(), True
        return fork

    @cached_property
    def walker(self) -> TrieWalker:
        return TrieWalker(self.vocabulary)


class Matcher:
    """Follows one sequence. Once llguidance runs out of fuel, it goes by the state alone."""

    def __init__(self, grammar: MaskGrammar) -> None:
        self._grammar = grammar
        self.has_strands = grammar.has_strands
        self.tokens: list[int] = []
        """The answer so far. Its owner adds to it."""
        self._copy: LLMatcher | None = None
        self._fed = 0
        self._forced = -1, b""  # after so many tokens. A step asks several times

    @property
    def _native(self) -> LLMatcher:
        """Made and fed only when it is asked something, which most steps never do."""
        if self._copy is None:
            self._copy, self._fed = self._grammar.native.deep_copy(), 0
        if self._fed < len(self.tokens) and not self._copy.is_error():
            self._copy.consume_tokens(self.tokens[self._fed :])
            self._fed = len(self.tokens)
        return self._copy

    @contextmanager
    def rolled_back(self) -> Iterator[None]:
        """Forgets, at its end, the tokens that were consumed within it."""
        length, had_failed = len(self.tokens), self._copy and self._copy.is_error()
        try:
            yield
        finally:
            self.rewind(length)
            if self._copy and self._copy.is_error() and not had_failed:
                self._copy = None  # it failed on a way that may never be taken

    def rewind(self, length: int) -> None:
        del self.tokens[length:]
        self._forced = -1, b""
        if self._copy and self._fed > length:
            self._copy.rollback(self._fed - length)
            self._fed = length

    def allows(self, tokens: Tokens) -> bool:
        matcher = self._native
        return matcher.validate_tokens(list(tokens)) == len(tokens) or matcher.is_error()

    @property
    def is_exhausted(self) -> bool:
        """Whether it is certain that nothing can follow."""
        return self._native.is_stopped() and not self._native.is_error()

    def mask(self, state: State) -> bytes:
        """One bit per token."""
        mask = self._grammar_mask(state)
        strands = list(state.strands()) if self.has_strands else []
        if not any(isinstance(strand, Quotation | MaskingState) for strand in strands):
            return mask
        allowed = reduce(or_, (as_row(self._strand_mask(strand)) for strand in strands))
        return bytes((as_row(mask)[: len(allowed)] & allowed).data)

    def _strand_mask(self, strand: State | Quotation) -> bytes:
        vocabulary, masks = self._grammar.vocabulary, self._grammar.masks
        if isinstance(strand, MaskingState):
            return strand.mask(vocabulary)
        if isinstance(strand, State):
            return by_first_byte(strand, vocabulary)
        if (mask := masks.get(strand)) is None:
            mask = quoting_mask(strand, vocabulary)
            if strand.occurrences.is_unbegun:  # no other recurs
                masks.put(strand, mask)
        return mask

    def _grammar_mask(self, state: State) -> bytes:
        signature = state.signature
        # How forced text is split into tokens depends on the tokens before it.
        if forced := self._native_forced_bytes():
            return self._with_other_splits(self._compute_mask(state), forced, state)
        if signature is None:
            return self._compute_mask(state)
        if (mask := self._grammar.masks.get(signature)) is None:
            self._grammar.masks.put(signature, mask := self._compute_mask(state))
        return mask

    def _with_other_splits(self, mask: bytes, forced: bytes, state: State) -> bytes:
        if not (splits := other_splits(forced, state, self._grammar.vocabulary)):
            return mask
        allow(widened := bytearray(mask), (split[0] for split in splits))
        return bytes(widened)

    def _compute_mask(self, state: State) -> bytes:
        matcher, grammar = self._native, self._grammar
        if not matcher.is_error():
            mask = matcher.compute_bitmask()
            if not matcher.is_error():
                return mask
        if isinstance(state, TextState):
            return grammar.walker.mask(state)
        return by_first_byte(state, grammar.vocabulary)

    def _native_forced_bytes(self) -> bytes:
        if self._forced[0] != len(self.tokens):
            self._forced = len(self.tokens), self._native.compute_ff_bytes()
        return self._forced[1]

    def forced_bytes(self, state: State) -> bytes:
        if isinstance(state, TextState) and self._native.is_error():
            return state.forced_text().encode()
        return self._native_forced_bytes()

    def forced_tokens(self, state: State) -> Tokens:
        """The forced text, less any last tokens that the model might merge with what follows."""
        if not (forced := self.forced_bytes(state)):
            return ()
        vocabulary, matcher = self._grammar.vocabulary, self._native
        if matcher.is_error():
            tokens = vocabulary.for_llguidance.tokenize_partial(forced)[0]
        else:
            tokens = matcher.compute_ff_tokens()
        for split in other_splits(forced, state, vocabulary) if tokens else ():
            del tokens[shared_length(tokens, split) :]
        return tuple(tokens)
