"""A step worked out in full. This is the specification of what `fast.py` remembers."""

from .jumps import jump
from .outcome import Conflict
from .progress import Progress
from .unmasked import Meaning, meaning_of, respell_token
from .vetoes import narrow, overrule, unbarred
from .witness import Refusal


def start(progress: Progress) -> list[int]:
    return jump(progress)


def advance(progress: Progress, token: int, wanted: int | None = None) -> list[int]:
    if wanted is None or wanted == token or not progress.listens:
        return step(progress, token, is_wanted=wanted == token)
    heard = heed(progress, token, meaning_of(progress.prefix, wanted, progress.vocabulary))
    return [] if heard is None else step(progress, heard)


def step(progress: Progress, token: int, is_wanted: bool = False) -> list[int]:
    """`is_wanted` says that it is the model's first choice too, which a loose mask lets through."""
    if progress.finished:
        raise RuntimeError("The answer is already finished.")
    if (kept := _in_layout(progress, token)) is None:
        return []
    last = _last_chosen_byte(progress, kept)
    is_forced = progress.choices == [kept] and progress.chooser == "model"
    emitted = progress.emit(kept, progress.forced_by if is_forced else progress.chooser)
    if emitted is Refusal.DEAD_END and is_wanted and progress.listens:
        heard = heed(progress, kept, meaning_of(progress.prefix, kept, progress.vocabulary))
        if heard != kept:
            return [] if heard is None else step(progress, heard)
    if isinstance(emitted, Refusal):
        emitted, last = overrule(progress, kept, emitted), b""
    return emitted + jump(progress, last) if emitted else []


def _in_layout(progress: Progress, token: int) -> int | None:
    if not progress.options.mend or progress.vetoed or not progress.listens:
        return token
    promised = respell_token(progress.prefix.after, token, progress.vocabulary)
    return narrow(progress, token, [promised])


def _last_chosen_byte(progress: Progress, token: int) -> bytes:
    """Nothing, if the token only spells forced text."""
    prefix, piece = progress.prefix, progress.vocabulary.pieces[token]
    if not progress.options.jump or prefix.matcher.forced_bytes(prefix.state).startswith(piece):
        return b""
    return piece[-1:]


def heed(progress: Progress, token: int, meaning: Meaning) -> int | None:
    """The token to take for the sampled one, or None if the model has to pick again."""
    piece, refused = progress.vocabulary.pieces[token], meaning.refused
    respelling = progress.options.respelling
    is_imposed = respelling is not None and respelling.bias.get(token, 0) > 0
    is_reported = progress.masked.get(refused.scalar.start) if refused else False
    if is_reported is None and respelling and not is_imposed:
        progress.refused = refused
        return None
    mends = progress.options.mend and not is_imposed
    if not is_reported and _is_conflict(meaning, piece, mends):
        _note_conflict(progress, meaning)
    if not mends or is_in_keeping(meaning, token, piece):
        return token
    if meaning.stand_in is None:
        return narrow(progress, token, unbarred(progress, meaning.denial.barred))
    return narrow(progress, token, [meaning.stand_in])


def is_in_keeping(meaning: Meaning, token: int, piece: bytes) -> bool:
    """Whether the sampled token goes along with what the model meant."""
    if meaning.stand_in is not None:
        return token == meaning.stand_in
    return not piece or piece[0] not in meaning.denial.barred


def _is_conflict(meaning: Meaning, piece: bytes, mends: bool) -> bool:
    denial = meaning.denial
    if denial.keyword is None:
        return False
    if text := meaning.respelling:
        return not (mends or (piece and (piece.startswith(text) or text.startswith(piece))))
    if denial.only_before is not None:
        return bool(piece) and piece[0] in denial.only_before
    return not denial.may_be_chatter


def _note_conflict(progress: Progress, meaning: Meaning) -> None:
    keyword, pointer, value, start, part, *_ = meaning.denial
    conflict = Conflict(pointer, str(keyword), value.decode(errors="ignore"), part, start)
    progress.conflicts.setdefault((start, pointer), conflict)
    progress.chooser = "conflict"
