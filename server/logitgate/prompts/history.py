"""A conversation's turns, rearranged into those that the model's chat template can show."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import count, groupby, takewhile

from logitgate.models import generic
from logitgate.models.arguments import Vouch
from logitgate.models.formats import CallFormat
from logitgate.prompts.style import ChatStyle, Habits
from logitgate.prompts.turns import PlacedImage, Turn

_ACKNOWLEDGEMENT = Turn("assistant", "OK.")
_HELLO = Turn("user", "Hello.")


def instructed(turns: Sequence[Turn], instruction: str, habits: Habits) -> list[Turn]:
    """The instruction goes at the top, where the prefix cache keeps it."""
    first, *rest = turns
    ours = Turn("system", instruction)
    if first.role == "system":
        return [replace(first.followed_by(ours), name=first.name), *rest]
    if habits.teaches_by_default and first.role == "user":
        return [ours.followed_by(first), *rest]
    return [ours, *turns]


def arranged(turns: Sequence[Turn], style: ChatStyle, vouch: Vouch = str) -> list[Turn]:
    """What the template has no place for goes into the text of another turn."""
    habits, format_ = style.habits, style.calls
    fitted = _with_ids(_in_call_order(turns), format_, habits)
    if habits.takes_calls is None:
        fitted = (_calls_as_text(turn, format_, vouch) for turn in fitted)
    elif not format_.separators:
        fitted = _one_call_at_a_time(list(fitted))
    has_role = habits.takes_results and (habits.takes_calls or format_.result is None)
    fitted = _results(fitted, None if has_role else format_.result or generic.CALLS.result, vouch)
    shown: list[Turn] = []
    for turn in _system(fitted, habits):
        _add(shown, turn, habits)
    return shown


def images_in_order(turns: Sequence[Turn], style: ChatStyle) -> list[PlacedImage]:
    """As the prompt shows them. Results can change places."""
    return [image for turn in arranged(turns, style) for image in turn.images]


def _in_call_order(turns: Iterable[Turn]) -> Iterator[Turn]:
    """Most templates show no ids, so only its place says which call a result answers."""
    places: dict[str | None, int] = {}
    for are_results, grouped in groupby(turns, lambda turn: turn.role == "tool"):
        if are_results:
            yield from sorted(grouped, key=lambda turn: places.get(turn.call_id, len(places)))
        else:
            others = list(grouped)
            calls = (call for turn in others for call in turn.calls)
            places = {call.id: place for place, call in enumerate(calls)}
            yield from others


def _with_ids(turns: Iterable[Turn], format_: CallFormat, habits: Habits) -> Iterator[Turn]:
    numbers, ids = count(), dict[str, str]()
    for turn in turns:
        if turn.calls:
            numbers = numbers if habits.shows_call_ids else count()  # as such a template counts
            calls = [replace(c, id=format_.id_of(c.name, next(numbers))) for c in turn.calls]
            ids |= {old.id: new.id for old, new in zip(turn.calls, calls, strict=True)}
            turn = replace(turn, calls=tuple(calls))
        elif turn.call_id is not None:
            turn = replace(turn, call_id=ids.get(turn.call_id) or format_.id_of(turn.name or "", 0))
        yield turn


def _calls_as_text(turn: Turn, format_: CallFormat, vouch: Vouch) -> Turn:
    if not turn.calls:
        return turn
    calls = format_.write([(call.name, call.parsed) for call in turn.calls], vouch)
    return replace(turn, content="\n".join(filter(None, [turn.content, calls])), calls=())


def _one_call_at_a_time(turns: list[Turn]) -> Iterator[Turn]:
    """Each is followed by its own result, since such a template goes by the last call."""
    moved: set[int] = set()
    for place, turn in enumerate(turns):
        if len(turn.calls) < 2:
            yield from [] if place in moved else [turn]
            continue
        later = list(takewhile(lambda at: turns[at].role == "tool", range(place + 1, len(turns))))
        results = {turns[at].call_id: at for at in later}
        for number, call in enumerate(turn.calls):
            yield replace(turn if number == 0 else Turn("assistant"), calls=(call,))
            if call.id in results:
                moved.add(results[call.id])
                yield turns[results[call.id]]


def _results(turns: Iterable[Turn], wording: str | None, vouch: Vouch) -> Iterator[Turn]:
    """With a wording, they become the user's text. Their images always become the user's."""
    around = [vouch(piece) for piece in (wording or "").split("{}")]
    for are_results, grouped in groupby(turns, lambda turn: turn.role == "tool"):
        if not are_results:
            yield from grouped
            continue
        results = list(grouped)
        text = "\n".join(turn.content.join(around) for turn in results) if wording else ""
        images = tuple(each._replace(offset=len(text)) for turn in results for each in turn.images)
        yield from [] if wording else (replace(turn, images=()) for turn in results)
        yield from [Turn("user", text, images=images)] if wording or images else []


def _system(turns: Iterable[Turn], habits: Habits) -> Iterator[Turn]:
    """A system message that has no place joins the user's next turn, or else becomes one."""
    held: Turn | None = None
    for place, (is_system, grouped) in enumerate(groupby(turns, lambda t: t.role == "system")):
        if not is_system:
            first, *rest = grouped
            if held and first.role == "user":
                first, held = held.followed_by(first), None
            yield from filter(None, [held, first, *rest])
            held = None
        elif habits.takes_later_system:
            yield from grouped
        elif habits.takes_system and place == 0:
            yield reduce(Turn.followed_by, grouped)
        else:
            held = replace(reduce(Turn.followed_by, grouped), role="user")
    yield from filter(None, [held])


def _add(before: list[Turn], turn: Turn, habits: Habits) -> None:
    last = before[-1] if before else Turn("system")
    is_repeated = turn.role == last.role and turn.role in ("user", "assistant") and not last.calls
    if is_repeated and not habits.takes_repeated_roles:
        turn = before.pop().followed_by(turn)
    elif (last.role, turn.role) == ("tool", "user") and not habits.takes_user_after_result:
        before.append(_ACKNOWLEDGEMENT)
    elif not habits.takes_greeting and turn.role == "assistant":
        before += [_HELLO] if all(each.role == "system" for each in before) else []
    before += with_text_placed(turn, habits)


def with_text_placed(turn: Turn, habits: Habits) -> list[Turn]:
    if not (turn.calls and turn.content) or habits.text_before_calls == "beside":
        return [turn]
    if habits.text_before_calls == "own_turn":
        return [replace(turn, calls=()), Turn("assistant", calls=turn.calls)]
    if habits.text_before_calls == "as_thought":
        turn = replace(turn, reasoning="\n".join(filter(None, [turn.reasoning, turn.content])))
    return [replace(turn, content="")]
