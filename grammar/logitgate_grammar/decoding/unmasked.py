"""What the model means by its unmasked choice: another layout, another value, or just that."""

from collections.abc import Callable
from itertools import chain, islice
from typing import NamedTuple

from ..errors import ConstraintError
from ..json_schema.shapes.values import escape, read_string
from ..passages import Quotation, Spell
from ..spellings import Units, lookalikes
from ..state import PLAIN, Delimiters, Denial, Scalar, State
from ..tokens.vocabulary import Vocabulary
from ..work import WorkLimit
from .witness import MAX_SEARCH_WORK, Prefix

_BLANKS = b" \t\r\n"
_BEFORE_BLANKS = (b"[", b"{", b":", b",")
_LONGEST_GAP = 32
_MOST_GAPS = 128
_MOST_TRIES = 2000
_OF_CONTAINERS = ("uniqueItems", "contains", "maxContains", "minItems", "maxItems")
_OF_TEXTS = ("enum", "choice", "x-quote", "pattern", "regex")


class Refused(NamedTuple):
    """A token in a value that the model can finish as it would, to be respelled."""

    scalar: Scalar
    denial: Denial
    before: bytes
    """The answer, with as much of the token as it could take."""
    text: bytes


class Meaning(NamedTuple):
    """Of the model's unmasked choice. Unless it names a keyword, it holds for all alike states."""

    denial: Denial = Denial()
    stand_in: int | None = None
    """The token that says in this layout, or in this letter case, what that one meant."""
    respelling: bytes = b""
    """A valid text that differs from it only in case, blanks or lookalike punctuation."""
    refused: Refused | None = None


AS_WRITTEN = Meaning()


def meaning_of(prefix: Prefix, token: int, vocabulary: Vocabulary) -> Meaning:
    state, data = prefix.state, vocabulary.pieces[token]
    if not data and state.accepting:
        return AS_WRITTEN
    try:
        with WorkLimit(MAX_SEARCH_WORK):
            if data and alive(prefix.after(data)):
                return AS_WRITTEN
            return _meaning_of_refused(state, token, prefix.data(), vocabulary)
    except (RecursionError, ConstraintError):  # too involved to tell
        return AS_WRITTEN


def _meaning_of_refused(
    state: State, token: int, written: bytes, vocabulary: Vocabulary
) -> Meaning:
    data = vocabulary.pieces[token]
    reached, kept, refused, is_structure = follow(state, data)
    denial = reached.deny(refused, written + kept) if refused or not data else Denial()
    meant = kept + (denial.instead if refused else _promised(reached, token, vocabulary))
    scalar = reached.scalar(written + kept) if denial.keyword else None
    value = scalar and Refused(scalar, denial, written + kept, refused)
    value = value if value and _is_respellable(value) else None
    if alike := _lookalike(reached, refused, denial, scalar):
        # A model that sees its code in other letters may lose its place in it.
        value = None if denial.keyword == "enum" else value
        return Meaning(denial, vocabulary.spell(kept + alike)[0], kept + alike, value)
    stand_in = _stand_in(state, meant, vocabulary) if is_structure else None
    is_moved = kept or stand_in is not None
    return Meaning(denial._replace(barred=b"") if is_moved else denial, stand_in, refused=value)


def _is_respellable(refused: Refused) -> bool:
    extent, denial = refused.scalar.extent, refused.denial
    if extent != "whole":
        return denial.keyword == "type" or (denial.keyword, extent) == ("maxLength", "end")
    is_preamble = denial.may_be_chatter and refused.scalar.delimiters == PLAIN
    return not (is_preamble or denial.keyword in _OF_CONTAINERS)


def _lookalike(state: State, refused: bytes, denial: Denial, scalar: Scalar | None) -> bytes | None:
    delimiters = scalar.delimiters if scalar else PLAIN
    spell = escape if delimiters.has_escapes else str.encode
    if denial.keyword not in _OF_TEXTS or denial.may_be_chatter:
        return None
    text, pending = _characters(refused, delimiters)
    if denial.keyword == "x-quote":
        units = _quoted_units(state, text, pending, spell)
    elif pending or not text.strip():
        return None
    else:
        units = lookalikes(text, " _-" if denial.keyword in ("enum", "choice") else "")
        if denial.value == text.encode() and text[0] == " ":
            units[0] += ("",)
    return fit(state, units, delimiters, lambda end: alive(end) is not None)


def _characters(refused: bytes, delimiters: Delimiters) -> tuple[str, bytes]:
    """Those within the value, and the beginning of one more."""
    if delimiters.has_escapes:
        return (run.text, run.pending) if (run := read_string(refused)) else ("", b"")
    text = refused.decode(errors="ignore")
    return text, refused.removeprefix(text.encode())


def _quoted_units(state: State, text: str, pending: bytes, spell: Spell) -> Units:
    """The passage may have any blanks before it: a line may wrap, and the next be indented."""
    units = lookalikes(text.lstrip())
    if pending:
        begun = "".join(char for char in '\n"’–\xa0' if spell(char).startswith(pending))
        units.append(tuple(chain.from_iterable(lookalikes(begun))))
    gaps = [("", state)]
    for gap, at in islice(gaps, _MOST_GAPS if text or pending else 0):  # it grows meanwhile
        for blank in lookalikes(" ")[0]:
            fed = at.feed(spell(blank))
            if (
                fed
                and any(isinstance(strand, Quotation) for strand in fed.strands())
                and alive(fed)
            ):
                gaps.append((gap + blank, fed))
    return [tuple(gap for gap, _ in gaps if gap or units), *units]


def fit(
    state: State, units: Units, delimiters: Delimiters, is_done: Callable[[State], bool]
) -> bytes | None:
    """The closest of a family of texts that leads from `state` to one that `is_done`."""
    spell = escape if delimiters.has_escapes else str.encode
    stack, tried = [(0, state, b"")], set()
    for _ in range(_MOST_TRIES):
        if not stack:
            break
        place, state, text = stack.pop()
        if place == len(units) and is_done(state):
            return text
        for more in map(spell, reversed(units[place] if place < len(units) else ())):
            if (place, text + more) not in tried and (fed := state.feed(more) if more else state):
                tried.add((place, text + more))
                stack.append((place + 1, fed, text + more))
    return None


def _stand_in(state: State, meant: bytes, vocabulary: Vocabulary) -> int | None:
    if not meant.strip() and b"\n" not in meant:
        return None
    token: int = vocabulary.for_llguidance.tokenize_bytes(meant)[0]
    text = vocabulary.pieces[token].strip()
    # Picking a value is for the sampler. But left without its null, it would make one up.
    is_value = text.lstrip(b"-")[:1].isalnum() and not b"null".startswith(text)
    if state.is_between_values and is_value:
        return None
    says_more = text == meant.strip() and respell_token(state.feed, token, vocabulary) != token
    return None if says_more else token


def follow(state: State, data: bytes) -> tuple[State, bytes, bytes, bool]:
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
    while (following := alive(at.feed(byte))) is None:
        if byte in _BLANKS or not at.is_between_values or len(gap) > _LONGEST_GAP:
            return None
        if spaced := at.feed(b" "):
            gap, at = gap + b" ", spaced
        elif broken := at.feed(b"\n"):
            gap, at = gap + b"\n", broken
        else:
            return None
    return following, gap + byte


def alive(state: State | None) -> State | None:
    return state if state and next(state.endings(), None) is not None else None


def respell_token(feed: Callable[[bytes], State | None], token: int, vocabulary: Vocabulary) -> int:
    """The token itself, or the longer one that a model would write for it in this layout.

    A model that picks ` [` where ` ["` exists means to break the line. Left with ` [` and no line
    break, it is in a place that it has never seen, and writes junk.
    """
    piece = vocabulary.pieces[token]
    after = feed(piece) if piece[-1:] in _BEFORE_BLANKS else None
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
