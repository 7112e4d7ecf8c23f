"""What it means that a token cannot come next: another layout, another value, or nothing at all."""

from typing import NamedTuple

from ..errors import ConstraintError
from ..state import Denial, State
from ..tokens.vocabulary import Vocabulary
from ..work import WorkLimit
from .witness import MAX_SEARCH_WORK, Prefix

_BLANKS = b" \t\r\n"
_BEFORE_BLANKS = (b"[", b"{", b":", b",")
_LONGEST_GAP = 32


class Verdict(NamedTuple):
    """On the model's first choice. Unless it names a keyword, it holds for all alike states."""

    denial: Denial = Denial()
    stand_in: int | None = None
    """The token that says in this layout what that one meant."""
    respellings: tuple[bytes, ...] = ()
    """Valid texts that differ from it only in case or blanks."""


NO_OBJECTION = Verdict()


def judge(prefix: Prefix, token: int, vocabulary: Vocabulary) -> Verdict:
    state, data = prefix.state, vocabulary.pieces[token]
    if not data and state.accepting:
        return NO_OBJECTION
    try:
        with WorkLimit(MAX_SEARCH_WORK):
            if data and _alive(state.feed(data)):
                return NO_OBJECTION
            return _judge_refused(state, token, prefix.data(), vocabulary)
    except (RecursionError, ConstraintError):  # too involved to tell
        return NO_OBJECTION


def _judge_refused(state: State, token: int, written: bytes, vocabulary: Vocabulary) -> Verdict:
    data = vocabulary.pieces[token]
    reached, kept, refused, is_structure = _follow(state, data)
    denial = reached.deny(refused, written + kept) if refused or not data else Denial()
    meant = kept + (denial.instead if refused else _promised(reached, token, vocabulary))
    if is_structure and (stand_in := _stand_in(state, meant, vocabulary)) is not None:
        return Verdict(denial._replace(barred=b""), stand_in)
    variants = (data.lower(), data.upper(), data.title()) if _is_listed(denial) else ()
    texts = dict.fromkeys(text for each in (data, *variants) for text in (each, each.strip()))
    respellings = tuple(t for t in texts if denial.keyword and t and _alive(state.feed(t)))
    return Verdict(denial._replace(barred=b"") if kept else denial, None, respellings)


def _stand_in(state: State, meant: bytes, vocabulary: Vocabulary) -> int | None:
    if not meant.strip() and b"\n" not in meant:
        return None
    token: int = vocabulary.for_llguidance.tokenize_bytes(meant)[0]
    text = vocabulary.pieces[token].strip()
    # Picking a value is for the sampler. But left without its null, it would make one up.
    is_value = text.lstrip(b"-")[:1].isalnum() and not b"null".startswith(text)
    if state.is_between_values and is_value:
        return None
    says_more = text == meant.strip() and keep_promise(state, token, vocabulary) != token
    return None if says_more else token


def _is_listed(denial: Denial) -> bool:
    return denial.keyword in ("enum", "choice", "x-quote")


def _follow(state: State, data: bytes) -> tuple[State, bytes, bytes, bool]:
    """Reads `data` with the layout's blanks in place of its own, as far as that goes.

    Gives the state there, the text so far, the rest, and whether it was ever outside a value.
    """
    kept, is_structure = b"", state.is_between_values
    while data:
        if step := _step(state, data[:1]):
            state, kept, data = step[0], kept + step[1], data[1:]
            is_structure |= state.is_between_values
        elif _may_drop_blanks(state, data):
            data = data.lstrip(_BLANKS)
        else:
            break
    return state, kept, data, is_structure


def _may_drop_blanks(state: State, data: bytes) -> bool:
    """Not if they are all that is left, or if they end a number: then they say something."""
    rest = data.lstrip(_BLANKS)
    if not (state.is_between_values and rest and rest != data):
        return False
    return rest[:1] in b",]}" or b"0" not in state.deny(b" ", b"").barred


def _step(state: State, byte: bytes) -> tuple[State, bytes] | None:
    """Reads one byte, after any blanks that the layout demands before it."""
    gap, at = b"", state
    while (following := _alive(at.feed(byte))) is None:
        if byte in _BLANKS or not at.is_between_values or len(gap) > _LONGEST_GAP:
            return None
        if spaced := at.feed(b" "):
            gap, at = gap + b" ", spaced
        elif broken := at.feed(b"\n"):
            gap, at = gap + b"\n", broken
        else:
            return None
    return following, gap + byte


def _alive(state: State | None) -> State | None:
    return state if state and next(state.endings(), None) is not None else None


def keep_promise(state: State, token: int, vocabulary: Vocabulary) -> int:
    """The token itself, or the longer one that a model would write for it in this layout.

    A model that picks ` [` where ` ["` exists means to break the line. Left with ` [` and no line
    break, it is in a place that it has never seen, and writes junk.
    """
    piece = vocabulary.pieces[token]
    after = state.feed(piece) if piece[-1:] in _BEFORE_BLANKS else None
    if after is None or not (promised := _promised(after, token, vocabulary)):
        return token
    longer: int = vocabulary.for_llguidance.tokenize_bytes(piece + promised)[0]
    return longer if vocabulary.pieces[longer].startswith(piece) else token


def _promised(after: State, token: int, vocabulary: Vocabulary) -> bytes:
    """Nothing, if the token is also how a model would begin something else."""
    piece, split = vocabulary.pieces[token], vocabulary.for_llguidance.tokenize_bytes
    if piece[-1:] not in _BEFORE_BLANKS or (promise := after.promise()) is None:
        return b""
    is_ambiguous = any(split(piece + rival[:8])[0] == token for rival in promise.rivals)
    return b"" if is_ambiguous else promise.text
