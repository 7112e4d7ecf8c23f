"""Acts on the token that the model would have picked with no mask."""

from ..masks import rows
from .outcome import Conflict
from .progress import Progress
from .verdicts import Verdict
from .vetoes import choices_mask, narrow


def heed(progress: Progress, token: int, verdict: Verdict) -> int | None:
    """The token to take for the sampled one, or None if the model has to pick again."""
    piece = progress.vocabulary.pieces[token]
    if _is_conflict(verdict, piece):
        _note_conflict(progress, verdict)
    if not progress.options.mend or is_in_keeping(verdict, token, piece):
        return token
    if verdict.stand_in is None:
        return narrow(progress, token, _unbarred(progress, verdict.denial.barred))
    return narrow(progress, token, [verdict.stand_in])


def is_in_keeping(verdict: Verdict, token: int, piece: bytes) -> bool:
    """Whether the sampled token goes along with what the model meant."""
    if verdict.stand_in is not None:
        return token == verdict.stand_in
    return not piece or piece[0] not in verdict.denial.barred


def _is_conflict(verdict: Verdict, piece: bytes) -> bool:
    denial = verdict.denial
    if denial.keyword is None:
        return False
    if verdict.respellings:
        agrees = (piece.startswith(text) or text.startswith(piece) for text in verdict.respellings)
        if piece and any(agrees):
            return False
    if denial.only_before is not None:
        return bool(piece) and piece[0] in denial.only_before
    return not denial.may_be_chatter


def _note_conflict(progress: Progress, verdict: Verdict) -> None:
    keyword, pointer, value, start, part, *_ = verdict.denial
    conflict = Conflict(pointer, str(keyword), value.decode(errors="ignore"), part, start)
    progress.conflicts.setdefault((start, pointer), conflict)
    progress.chooser = "conflict"


def _unbarred(progress: Progress, barred: bytes) -> list[int]:
    allowed = rows.allowed_tokens(rows.as_row(choices_mask(progress)))
    first_bytes = progress.vocabulary.first_bytes[allowed].tolist()
    pairs = zip(allowed.tolist(), first_bytes, strict=True)
    return [token for token, first in pairs if first > 0xFF or first not in barred]
