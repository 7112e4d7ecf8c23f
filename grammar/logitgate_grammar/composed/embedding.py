"""JSON Schemas as terms within a grammar, and the state of an answer under such a grammar."""

from collections.abc import Hashable, Iterable, Iterator

from ..errors import ConstraintError
from ..masks.lexemes import Embedded
from ..state import Denial, Language, State, best_first
from ..terms.algebra import NOTHING, Term, literal, union
from ..terms.chars import CharSet
from ..terms.rules import leading
from ..terms.search import shortest
from ..terms.state import ParallelState, TextState, encode
from .state import CHARACTERS

_JSON_OPENINGS = '{["-0123456789tfn'
_KEYWORD = "grammar"
_NO_TEXT = TextState(NOTHING, keyword=_KEYWORD)


def json_opening(start: State) -> CharSet:
    return CharSet.of(char for char in _JSON_OPENINGS if start.feed(char.encode()))


class SchemaTerm(Embedded):
    """As a term, it matches only the schema's shortest answer, so what searches find is valid.

    `EmbeddingState` reads all the other answers, from `start`.
    """

    __slots__ = ("_answer", "start")

    def __init__(self, language: Language) -> None:
        super().__init__(language.rule, json_opening(language.start))
        if (answer := next(language.start.endings(), None)) is None:
            raise ConstraintError("The schema is unsatisfiable: no value was found that meets it.")
        self.start = language.start
        self._answer = literal(text := answer.decode())
        self.least, self.found[0] = len(text), (text, 0)

    def _derive(self, char: str) -> Term:
        return self._answer.after(char)

    def _first(self) -> list[CharSet]:
        return [self.opening, *self._answer.heads]


class EmbeddingState(ParallelState):
    """Every reading of the text so far: as the grammar's own text, or as within a JSON value."""

    __slots__ = ("_text", "_values")

    def __init__(self, text: TextState, values: dict[State, Term]) -> None:
        """`values` has the state of each JSON value that is under way, and what follows it."""
        if ended := [rest for state, rest in values.items() if state.accepting]:
            text = TextState(union([_term_of(text), *ended]), keyword=_KEYWORD)
        self._text = text
        self._values = {state: rest for state, rest in values.items() if not state.is_final}
        for schema, rest in leading(_term_of(text), SchemaTerm).items():
            _add(self._values, schema.start, rest)

    def feed(self, data: bytes) -> "EmbeddingState | None":
        state = self
        for character in CHARACTERS.findall(data):
            text = state._text.feed(character)
            values: dict[State, Term] = {}
            for value, rest in state._values.items():
                if fed := value.feed(character):
                    _add(values, fed, rest)
            if text is None and not values:
                return None
            state = EmbeddingState(text or _NO_TEXT, values)
        return state

    def endings(self) -> Iterator[bytes]:
        within = [_endings_of(state, rest) for state, rest in self._values.items()]
        return best_first([self._text.endings(), *within])

    def _states(self) -> Iterable[State]:
        return [self._text, *self._values]

    @property
    def accepting(self) -> bool:
        return self._text.accepting

    @property
    def is_final(self) -> bool:
        return self._text.is_final and not self._values

    def _contexts(self) -> Iterable[Hashable]:
        return self._values.values()

    def deny(self, refused: bytes, written: bytes) -> Denial:
        is_layout = refused.isspace() and any(state.is_between_values for state in self._values)
        return Denial() if is_layout else self._text.deny(refused, written)

    def hides_conflict(self, last: bytes, forced: bytes) -> bool:
        return self._text.hides_conflict(last, forced)


def _term_of(text: TextState) -> Term:
    """What may follow in whole characters, which is nothing in the middle of one."""
    return NOTHING if text.pending else text.term


def _add(values: dict[State, Term], state: State, rest: Term) -> None:
    values[state] = union([values.get(state, NOTHING), rest])


def _endings_of(state: State, rest: Term) -> Iterator[bytes]:
    if (text := shortest(rest)) is not None:
        yield from (ending + encode(text) for ending in state.endings())
