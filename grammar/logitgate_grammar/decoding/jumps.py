"""Takes the tokens that the model has no say in, without a step for each."""

from .progress import Progress
from .witness import Refusal, Transition


def jump(progress: Progress) -> list[int]:
    emitted: list[int] = []
    while progress.options.jump and not progress.finished and (forced := _take_forced(progress)):
        emitted += forced
    if emitted:
        progress.jumped += len(emitted) - progress.finished
    return emitted


def _take_forced(progress: Progress) -> list[int]:
    if dictated := progress.dictated():
        return progress.force(dictated[0])
    state = progress.prefix.state
    if state.accepting or not (forced := progress.prefix.matcher.forced_tokens(state)):
        return []
    for tokens in (forced, forced[:1]):
        if isinstance(transition := progress.propose(tokens), Transition):
            return progress.take(transition, "jump")
    if transition is Refusal.OVER_BUDGET and progress.is_respelling(forced[0]):
        return progress.force(progress.way_out())
    return []
