"""Says which tokens may come next, and which are forced. This is llguidance's part."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from llguidance import LLMatcher, LLParserLimits

from ..errors import ConstraintError
from ..state import State
from ..terms.state import TextState
from ..tokens.speller import Tokens
from ..tokens.vocabulary import Vocabulary
from .cache import MaskCache
from .walker import TrieWalker

_PARSER_ITEMS_BEFORE_WALKING = 8000
_MAX_PARSER_ITEMS = 2_000_000

_shared_masks = MaskCache()


class MaskGrammar:
    """A compiled Lark grammar, shared by all the sequences under one constraint."""

    def __init__(self, lark: str, start: State, vocabulary: Vocabulary) -> None:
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
        grammar = LLMatcher.grammar_from_lark(lark)
        self.native = LLMatcher(vocabulary.for_llguidance, grammar, log_level=0, limits=limits)
        if self.native.is_error():  # llguidance records errors and does not raise them
            reason = self.native.get_error().splitlines()[0][:200]
            raise ConstraintError(f"The constraint is too complex for token masks: {reason}")

    @cached_property
    def walker(self) -> TrieWalker:
        return TrieWalker(self.vocabulary)


class Matcher:
    """Follows one sequence. Once llguidance runs out of fuel, it goes by the state alone."""

    def __init__(self, grammar: MaskGrammar) -> None:
        self._grammar = grammar
        self._native = grammar.native.deep_copy()
        self._consumed: list[int] = []

    def consume(self, tokens: Tokens) -> None:
        self._consumed += tokens
        self._native.consume_tokens(list(tokens))

    @contextmanager
    def excursion(self) -> Iterator[None]:
        """Forgets, at its end, the tokens that were consumed within it."""
        length, had_failed = len(self._consumed), self._native.is_error()
        try:
            yield
        finally:
            self._native.rollback(len(self._consumed) - length)
            del self._consumed[length:]
            if self._native.is_error() and not had_failed:  # on a way that may never be taken
                self._native = self._grammar.native.deep_copy()
                self._native.consume_tokens(self._consumed)

    def allows(self, tokens: Tokens) -> bool:
        native = self._native
        return native.validate_tokens(list(tokens)) == len(tokens) or native.is_error()

    @property
    def is_exhausted(self) -> bool:
        """Whether it is certain that nothing can follow."""
        return self._native.is_stopped() and not self._native.is_error()

    def mask(self, state: State) -> bytes | None:
        """One bit per token, or None if there is no way left to compute it."""
        signature = state.signature
        # How forced text is split into tokens depends on the tokens before it.
        if signature is None or self._native.compute_ff_bytes():
            return self._compute_mask(state)
        mask = _shared_masks.get(self._grammar, signature)
        if mask is None and (mask := self._compute_mask(state)) is not None:
            _shared_masks.put(self._grammar, signature, mask)
        return mask

    def _compute_mask(self, state: State) -> bytes | None:
        mask = self._native.compute_bitmask()
        if not self._native.is_error():
            return mask
        return self._grammar.walker.mask(state) if isinstance(state, TextState) else None

    def forced_bytes(self, state: State) -> bytes:
        if self._native.is_error() and isinstance(state, TextState):
            return state.forced_text().encode()
        return self._native.compute_ff_bytes()

    def forced_tokens(self, state: State) -> Tokens:
        """The forced text, less any last tokens that the model might merge with what follows."""
        if not self._native.is_error():
            return tuple(self._native.compute_ff_tokens())
        tokenizer = self._grammar.vocabulary.for_llguidance
        return tuple(tokenizer.tokenize_partial(self.forced_bytes(state))[0])
