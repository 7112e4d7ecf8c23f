"""The fast path: a step that some answer has taken before costs a lookup.

It does just what `plain.py` would. Wherever the budget, a limit, a stop string or a veto could
have a say, the plain path takes the step.
"""

from collections.abc import Callable
from copy import copy
from math import inf

from ..composed.division import Span, division_key
from ..composed.state import ComposedState
from . import plain
from .graph import ANY_LENGTH, Edge, Situation, StepGraph
from .progress import Progress
from .recording import as_run, record
from .verdicts import NO_OBJECTION, Verdict, judge
from .vetoes import choices_mask
from .wishes import heed, is_in_keeping


class Shortcuts:
    """Follows one answer through a graph, and adds the steps that it has to work out."""

    def __init__(self, progress: Progress, graph: StepGraph) -> None:
        self.progress = progress
        self._graph = graph
        self._letters = progress.vocabulary.letters
        self._pieces = progress.vocabulary.pieces
        self._slack = progress.prefix.state.slack
        self.situation = graph.first if graph.first and self._is_unhindered() else self._situate()
        """None while the answer is where the graph cannot tell what comes next."""
        graph.first = graph.first or self.situation
        graph.use()

    def twin(self) -> "Shortcuts":
        twin = copy(self)
        twin.progress = self.progress.twin()
        return twin

    def start(self) -> list[int]:
        progress, graph = self.progress, self._graph
        if progress.prefix.length or not self._is_unhindered():
            return self._work_out(None, lambda: plain.start(progress))
        if (edge := graph.opening) is not None:
            here, self.situation = self.situation, None  # it is no step of the model's
            if (emitted := self._take(edge, edge.tokens, edge.data, edge.spans)) is not None:
                return emitted
            self.situation = here
        emitted, edge = record(progress, lambda: plain.start(progress))
        self.situation = self._situate()
        graph.opening = graph.opening or edge
        return emitted

    def known_mask(self) -> bytes | None:
        if self.situation is None:
            return None
        progress = self.progress
        return self.situation.masks.get(progress.prefix.length >= progress.options.min_tokens)

    def mask(self) -> bytes:
        if (mask := self.known_mask()) is None:
            mask = choices_mask(progress := self.progress)
            if self.situation is not None:
                may_end = progress.prefix.length >= progress.options.min_tokens
                self._graph.add_mask(self.situation, may_end, mask)
        return mask

    def known_step(self, token: int, wanted: int | None = None) -> list[int] | None:
        """Advances if that takes no work, and else does nothing."""
        if (situation := self.situation) is None:
            return None
        if wanted != token and wanted is not None:
            verdict = self._known_verdict(situation, wanted)
            if verdict is None or not is_in_keeping(verdict, token, self._pieces[token]):
                return None
        if (edge := situation.edges.get(token)) is not None:
            if edge.target is None and edge.end_token is None:
                return None
            return self._take(edge, edge.tokens, edge.data, edge.spans)
        if (edge := self._run_of(situation, token)) is None:
            return None
        data = self._pieces[token]
        spans = edge.spans and [Span(edge.spans[0].name, len(data), False)]
        return self._take(edge, [token], data, spans)

    def _run_of(self, situation: Situation, token: int) -> Edge | None:
        letters = self._letters[token]
        edge = situation.runs.get(ANY_LENGTH) or situation.runs.get(len(letters))
        return None if edge is None or letters.translate(None, edge.letters) else edge

    def _known_verdict(self, situation: Situation, wanted: int) -> Verdict | None:
        if len(self._pieces[wanted]) > self._slack:
            return None
        is_taken = wanted in situation.edges or self._run_of(situation, wanted)
        return NO_OBJECTION if is_taken else situation.verdicts.get(wanted)

    def advance(self, token: int, wanted: int | None = None) -> list[int]:
        if (emitted := self.known_step(token, wanted)) is not None:
            return emitted
        if wanted is None or wanted == token or not self.progress.listens:
            return self._step(token, is_wanted=wanted == token)
        heard = heed(self.progress, token, self._verdict(wanted))
        if not self._is_unhindered():
            self.situation = None
        return [] if heard is None else self.known_step(heard) or self._step(heard)

    def _verdict(self, wanted: int) -> Verdict:
        progress, situation = self.progress, self.situation
        if situation and (verdict := self._known_verdict(situation, wanted)) is not None:
            return verdict
        verdict = judge(progress.prefix, wanted, progress.vocabulary)
        if (
            situation
            and verdict.denial.keyword is None
            and len(self._pieces[wanted]) <= self._slack
        ):
            self._graph.add_verdict(situation, wanted, verdict)
        return verdict

    def _step(self, token: int, is_wanted: bool = False) -> list[int]:
        tally = self.situation or self._graph.elsewhere
        emitted = self._work_out(token, lambda: plain.step(self.progress, token, is_wanted))
        tally.steps += 1
        tally.jumps += len(emitted) > 1
        return emitted

    def jump_chance(self) -> float:
        tally = self.situation or self._graph.elsewhere
        return tally.jumps / tally.steps

    def _take(
        self, edge: Edge, tokens: list[int], data: bytes, spans: list[Span]
    ) -> list[int] | None:
        progress, prefix = self.progress, self.progress.prefix
        if edge.needs >= progress.options.max_tokens - prefix.length or len(data) > self._slack:
            return None
        if progress.stops and not progress.stops.is_clear(data):
            return None
        if edge.charges and progress.options.part_limits:
            limits = progress.limits.after(edge.charges)
            for part, _ in edge.charges:
                if limits.is_spent(part):
                    return None
            progress.limits = limits
        if (tally := self.situation) is not None:
            tally.steps += 1
            tally.jumps += len(tokens) + (edge.end_token is not None) > 1
        prefix.extend(tokens, edge.witness)
        progress.origins += edge.origins
        progress.jumped += edge.jumped
        for span in spans:
            progress.spans.append(span)
            progress.divided += span.length
        # The string may be another one by now, with more room. Too little costs only a miss.
        self._slack = edge.slack if edge.slack == inf else min(self._slack - len(data), edge.slack)
        if edge.end_token is not None:
            progress.finished, self.situation = True, None
            return [*tokens, edge.end_token]
        if edge.target is None:
            edge.target = self._situate()
        self.situation = edge.target
        return tokens.copy()

    def _work_out(self, token: int | None, step: Callable[[], list[int]]) -> list[int]:
        progress, source = self.progress, self.situation
        if source is None or token is None:
            progress.proposals = []
            emitted = step()
            self.situation = self._situate()
            return emitted
        before, witness = progress.prefix.state, progress.prefix.witness.data
        emitted, edge = record(progress, step)
        self.situation = target = self._situate()
        if edge is None or not emitted:
            return emitted
        edge.target = target
        run = None
        if target and not target.forced_bytes and not source.forced_bytes:
            run = as_run(edge, before, witness, self._letters[token], is_loop=target is source)
        is_divided = not isinstance(before, ComposedState) or edge.spans
        if run and is_divided:
            self._graph.add_run(source, *run)
        if not (run and is_divided and source.runs.get(run[0]) is run[1]):
            self._graph.add_edge(source, token, edge)
        return emitted

    def _is_unhindered(self) -> bool:
        progress = self.progress
        outcome, prefix = progress.outcome, progress.prefix
        is_narrowed = progress.vetoed or progress.chooser != "model"
        if progress.finished or is_narrowed or progress.left <= len(prefix.witness.tokens):
            return False
        if outcome.closed_at is not None or outcome.stop_offset is not None or outcome.truncated:
            return False
        is_near_stop = progress.stops and progress.stops.held
        return not (is_near_stop or progress.limits.spent_part(prefix.state))

    def _situate(self) -> Situation | None:
        progress, prefix = self.progress, self.progress.prefix
        state = prefix.state
        if not self._is_unhindered() or (key := state.key) is None:
            return None
        self._slack, weight = state.slack, len(prefix.witness.tokens) // 4
        if isinstance(state, ComposedState):
            key = key, division_key(state, progress.divided)
            weight += 8 * len(state.readings())
        forced = prefix.matcher.forced_bytes(state)
        # How forced text is split into tokens depends on the token before it.
        last = tuple(prefix.matcher.tokens[-1:]) if forced else None
        return self._graph.situation((key, prefix.witness.tokens, last), weight, forced)
