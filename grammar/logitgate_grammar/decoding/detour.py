"""One value that the model writes with no mask, and what the answer gets for it."""

from itertools import islice
from typing import NamedTuple

from ..errors import ConstraintError
from ..spellings import is_absent, read_number
from ..tokens.speller import shared_length
from ..work import WorkLimit
from .free_values import Valid, ValueSlot, Written, last_break, read_passage, read_value
from .history import History
from .interface import Conflict, Fate, Origin, Respelling
from .plain import jump, unbarred
from .progress import Progress
from .unmasked import Refused, alive, follow
from .witness import MAX_SEARCH_WORK, Refusal

_LONGEST = 128
"""In bytes."""
_LEAST_ROOM = 6
_CONTEXT = 4
"""So many bytes before an escape or a quotation mark bear on what it means."""
_DIGITS = b"0123456789"


class _End(NamedTuple):
    """The token with which a value ends. It may go on beyond it."""

    token: int
    inside: list[int]
    """Its part within the value, for a history that does not get the rest."""
    seen: bytes = b""
    """What the history already has after the value."""
    beyond: bytes = b""
    """That, and the rest of the token."""


class Detour:
    """Each step gives what the history gains. It is over when the two texts have rejoined."""

    def __init__(
        self, refused: Refused, progress: Progress, history: History, respelling: Respelling
    ) -> None:
        self._scalar, self._denial, before, _ = refused
        self._progress, self._history, self._respelling = progress, history, respelling
        scalar = self._scalar
        self._is_passage = scalar.extent != "whole" and self._denial.keyword == "type"
        start = len(before) - scalar.pending if self._is_passage else scalar.start
        self._head, self._text = before[:start] + scalar.gap, before[start:]
        self._closer = b"".join(scalar.delimiters.closers[:1]).rstrip()
        self.choices: dict[int, tuple[list[int], Valid]] = {}
        """While the model picks a reading: by its next token, the rest of them and the value."""

    def begin(self, token: int, text: bytes) -> list[int] | None:
        """`text` is the refused part of the token. None if the mask would do as well."""
        history, is_long = self._history, self._denial.keyword == "maxLength"
        if self._is_banned(token) or not history.has_room(_LEAST_ROOM):
            return None
        history.remember(self._head[: self._scalar.member])
        cut = last_break(self._text + text) if is_long and self._scalar.extent == "end" else None
        if not self._is_worthwhile(self._text + text, cut):
            return None
        history.part()
        return self.go_on(token, text) if cut is None else self._shorten(text, cut)

    def _is_banned(self, token: int) -> bool:
        return self._respelling.bias.get(token, 0) < 0

    def _is_worthwhile(self, text: bytes, cut: int | None) -> bool:
        resolves, keyword = self._respelling.resolves, self._denial.keyword
        if cut is not None or (keyword == "enum" and text.startswith(b'"')):
            return resolves
        if keyword == "maxLength" and self._scalar.extent == "end":
            return text != text.translate(None, _DIGITS)  # it may be a code
        return text.strip(b" ,}]") != b"null" or (resolves and self._is_optional())

    def go_on(self, token: int, text: bytes | None = None) -> list[int]:
        if self.choices:
            shown, reading = self.choices[token]
            return self._commit(self._head + reading.data, shown)
        piece = self._progress.vocabulary.pieces[token]
        more = piece if text is None else text
        text = self._text + more
        is_cut_off = len(text) > _LONGEST or not self._history.has_room(_LEAST_ROOM // 2)
        lexeme = self._read(text, is_last=is_cut_off or not piece)
        if lexeme is None and piece and not is_cut_off:
            self._text = text
            return [token]
        try:
            with WorkLimit(MAX_SEARCH_WORK):
                if lexeme is None:
                    return self._end_unclosed(token, text, is_cut_off)
                end = self._end(token, more, text[lexeme.end :])
                if self._is_passage:
                    return self._end_with(self._head + lexeme.text, end)
                return self._resolve(lexeme.text.decode(errors="replace"), end)
        except (RecursionError, ConstraintError):  # too involved to tell
            return self._give_up()

    def _read(self, text: bytes, is_last: bool) -> Written | None:
        given = self._respelling.input
        if self._is_passage:
            return read_passage(text, self._head[-_CONTEXT:], given, is_last)
        return read_value(text, self._scalar, given)

    def _end(self, token: int, more: bytes, beyond: bytes) -> _End:
        piece, outside = self._progress.vocabulary.pieces[token], min(len(beyond), len(more))
        inside = self._spell(piece[: len(piece) - outside]) if outside or not piece else [token]
        return _End(token, inside, beyond[: len(beyond) - outside], beyond)

    def _end_unclosed(self, token: int, text: bytes, is_cut_off: bool) -> list[int]:
        quote = self._scalar.delimiters.quote
        end = _End(token, self._spell(self._closer if text.startswith(quote) else b""))
        said = self._text.removeprefix(quote).decode(errors="replace")
        if not is_cut_off:
            return self._resolve(said, end)
        self._report(said)
        return self._choose_again(end)

    def _shorten(self, text: bytes, cut: int) -> list[int]:
        whole = self._text + text
        self._report(self._denial.value.decode(errors="ignore"))
        ends = (self._head + whole[:at] + self._closer for at in (cut, len(self._text)))
        if (valid := next((e for e in ends if alive(self._history.state_after(e))), None)) is None:
            return self._give_up()
        return self._commit(valid, self._spell(self._closer), "conflict")

    def _resolve(self, said: str, end: _End) -> list[int]:
        if (state := self._history.state_after(self._head)) is None:
            return self._give_up()
        place = ValueSlot(state, self._scalar.delimiters)
        readings = place.readings(said, str(self._denial.keyword))
        if said in ("None", "null") and (null := self._with_null()):
            return self._end_with(null, end)
        if len(readings) > 1 or (readings and readings[0].is_guess):
            self._report(said)
        if len(readings) > 1 and (shown := self._offer(readings, end)) is not None:
            return shown
        if readings:
            return self._end_with(self._head + readings[0].data, end)
        conflict = self._report(said, place.keyword_against(said, self._head))
        if not self._respelling.resolves:
            return self._choose_again(end)
        return self._decline(said, conflict, end)

    def _decline(self, said: str, conflict: Conflict, end: _End) -> list[int]:
        """No value is better than a wrong one, unless the model only made this one up."""
        was_read = self._respelling.input.holds(said)
        is_no_value = was_read or is_absent(said)
        is_label = conflict.keyword == "enum" and read_number(said) is None
        is_label |= conflict.keyword == "x-quote"
        if (is_no_value or is_label) and (null := self._with_null()):
            return self._end_with(null, end, "conflict")
        if is_no_value and self._is_optional():
            return self._omit(end)
        if was_read and not is_label:
            self._progress.declined.append(conflict)
        return self._choose_again(end, b"" if is_label else self._misleading_digit(said))

    def _with_null(self) -> bytes | None:
        for_string, for_other = self._scalar.delimiters.typed_heads
        head = self._head
        if head.endswith(for_string):
            head = head.removesuffix(for_string) + for_other
        state = self._history.state_after(head)
        null = state and ValueSlot(state, self._scalar.delimiters).bare(b"null")
        return head + null if null else None

    def _is_optional(self) -> bool:
        """Once only, or a model that insists on the key would never get on."""
        is_new = self._scalar.start not in self._progress.omitted
        return is_new and self._ends_without_key(b"", tries=1)

    def _ends_without_key(self, following: bytes, tries: int) -> bool:
        """Whether the answer can do without this member, if `following` takes its place."""
        member = self._scalar.member
        key, state = (
            self._head[member:].strip(b", \t\n"),
            self._history.state_after(self._head[:member] + following),
        )
        endings = islice(state.endings(), tries) if state and key else ()
        return any(key not in following + ending for ending in endings)

    def _omit(self, end: _End) -> list[int]:
        """The history goes on to the next key, or to the end, as the model meant to if it may."""
        self._progress.omitted.add(self._scalar.start)
        text, delimiters = self._head[: self._scalar.member], self._scalar.delimiters
        state, shown = self._history.state_after(text), delimiters.separator
        if delimiters.quote and state:
            ways = [shown + b'"' * delimiters.has_escapes, b"}"]
            for shown in ways if end.beyond.lstrip().startswith(b",") else ways[::-1]:
                is_first = text.endswith(b"{")
                _, kept, refused, _ = follow(state, shown.lstrip(b", ") if is_first else shown)
                if not refused and self._ends_without_key(kept, tries=4):
                    text += kept
                    break
        whole = self._history.with_forced_prefix(text)
        tokens = end.inside + self._spell(shown.removeprefix(end.seen) + whole[len(text) :])
        return self._commit(whole, tokens, "conflict", "omitted")

    def _misleading_digit(self, said: str) -> bytes:
        """Under the mask, the first digit of 10 or of 1250 would lead to a piece of it."""
        number, state = read_number(said), self._history.state_after(self._head)
        if number is None or state is None:
            return b""
        is_whole_part_valid = ValueSlot(state, self._scalar.delimiters).bare(b"%d" % number)
        return b"" if is_whole_part_valid else (b"%d" % abs(number))[:1]

    def _choose_again(self, end: _End, barred: bytes = b"") -> list[int]:
        """The model sees the key once more, and the mask then has its say."""
        progress, quote = self._progress, self._scalar.delimiters.quote
        progress.masked[self._scalar.start] = True
        text = self._head + quote
        if not (quote and self._history.answer.startswith(text)):
            text = self._head if barred else self._head.rstrip(b" ")
        text = self._history.with_forced_prefix(text)
        shown = end.inside + self._spell(self._lead(text).removeprefix(end.seen))
        gain = self._commit(text, shown, "jump", "retried")
        if gain != shown:
            return gain
        progress.chooser = "conflict"
        if barred:
            others = [t for t in unbarred(progress, barred) if not self._is_banned(t)]
            if any(progress.vocabulary.pieces[token][:1].isdigit() for token in others):
                progress.choices = others
        return gain

    def _lead(self, text: bytes) -> bytes:
        """What brings the history to where `text` ends, for a second try at the value."""
        if not self._scalar.pointer:
            return b"\n" + text.rpartition(b"\n")[2][-_LONGEST:]
        member = text[self._scalar.member :]
        return member if member.startswith(b",") else self._scalar.delimiters.separator + member

    def _offer(self, readings: list[Valid], end: _End) -> list[int] | None:
        """Brings the history to the first token at which the readings differ."""
        lead = self._lead(self._head).removeprefix(end.seen)
        options = [self._spell(lead + reading.data) for reading in readings]
        common, lengths = shared_length(*options), [len(tokens) for tokens in options]
        if common == min(lengths) or not self._history.has_room(2 * max(lengths) + _LEAST_ROOM):
            return None
        for tokens, reading in zip(options, readings, strict=True):
            self.choices[tokens[common]] = tokens[common:], reading
        return end.inside + options[0][:common]

    def _end_with(self, text: bytes, end: _End, origin: Origin = "model") -> list[int]:
        """The history gets all of the last token only if the answer can go on as that does."""
        if (state := alive(self._history.state_after(text))) is None:
            return self._give_up()
        _, kept, refused, _ = follow(state, end.beyond)
        shown = [end.token]
        if refused.strip() or not end.beyond.strip():
            shown, kept = end.inside, follow(state, end.seen)[1]
        gain = self._commit(text + kept, shown, origin)
        is_open = text[-1:].isdigit() and not (kept or self._is_passage)
        if is_open and gain == shown and not self._progress.finished:
            self._progress.choices = unbarred(self._progress, _DIGITS) or None
        return gain

    def _commit(
        self, text: bytes, shown: list[int], origin: Origin = "model", fate: Fate = "respelled"
    ) -> list[int]:
        if (refusal := self._history.rewrite(text, len(shown), origin)) is not None:
            return self._give_up(refusal)
        if not shown:  # or the model's next choice would be the same, and begin the same detour
            self._progress.masked.setdefault(self._scalar.start, False)
        self._history.rejoin(len(shown), fate)
        return shown + jump(self._progress)

    def _give_up(self, refusal: Refusal = Refusal.DEAD_END) -> list[int]:
        """The answer goes on from where it is, under the mask."""
        if refusal is Refusal.OVER_BUDGET:
            self._progress.note_closing()
        else:
            self._report(self._text.decode(errors="ignore").strip('"'))
        self._progress.masked[self._scalar.start] = True
        self._history.rejoin(0, "retried")
        return []

    def _report(self, said: str, keyword: str | None = None) -> Conflict:
        scalar, keyword = self._scalar, keyword or str(self._denial.keyword)
        start = scalar.start + self._text.startswith(b'"')
        conflict = Conflict(scalar.pointer, keyword, said, scalar.part, start)
        self._progress.conflicts.setdefault((start, scalar.pointer), conflict)
        return conflict

    def _spell(self, text: bytes) -> list[int]:
        return self._progress.vocabulary.spell(text)
