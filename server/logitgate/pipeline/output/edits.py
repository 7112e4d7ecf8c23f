"""Turns the steps of the model's history into those of the answer, with its respellings."""

from collections import deque
from dataclasses import replace
from itertools import zip_longest
from math import prod
from typing import NamedTuple

from logitgate.core.generation import Logprob
from logitgate.engine.base import Step
from logitgate.workers.messages import RELEASE, Notes
from logitgate_grammar import Vocabulary
from logitgate_grammar.composed.parts import Span
from logitgate_grammar.decoding.interface import Edit


class _Token(NamedTuple):
    id: int
    logprob: Logprob | None = None
    chance: float | None = None


class Reviser:
    """Follows one answer, and holds back the tokens that an edit may still change."""

    def __init__(self, vocabulary: Vocabulary, forced_prefix: int, logprobs: int | None) -> None:
        """`forced_prefix` counts the forced tokens that come first, and that no edit touches."""
        self._pieces = vocabulary.pieces
        self._alternatives = logprobs
        self._hold = forced_prefix
        self._held: list[_Token] = []
        self._read = self._released = 0
        self._edits: deque[Edit] = deque()
        self._chances: dict[int, float] = {}
        self._is_retried = False  # whether the next token begins a second try
        self._spans: list[Span] = []
        self._undivided = 0  # the bytes that were released, less those that spans cover

    def revise(self, step: Step) -> Step:
        notes = step.notes
        self._edits += notes.edits
        self._chances.update(notes.chances)
        self._hold = RELEASE if step.outcome else notes.holds[-1] if notes.holds else self._hold
        if self._hold == RELEASE and not (
            self._held or self._edits or self._spans or notes.spans or self._chances
        ):
            self._read += len(step.tokens)
            self._release(step.tokens)
            return step
        if not (self._edits or self._chances or step.logprobs or self._is_retried):
            self._held += map(_Token, step.tokens)
            self._read += len(step.tokens)
            return self._settled(step)
        self._apply_edits()
        for token, logprob in zip_longest(step.tokens, step.logprobs):
            chance = self._chances.pop(self._read, None)
            self._held.append(_Token(token, logprob, 0 if self._is_retried else chance))
            self._is_retried = False
            self._read += 1
            self._apply_edits()
        return self._settled(step)

    def _apply_edits(self) -> None:
        """The first token that differs gets the probability of all that the model wrote there."""
        while self._edits and self._edits[0].at <= self._read:
            _, keep, tokens, fate = self._edits.popleft()
            place, new = keep - self._released, deque(tokens)
            while new and place < len(self._held) and self._held[place].id == new[0]:
                place += 1
                new.popleft()
            self._is_retried |= fate == "retried"
            gone, self._held[place:] = self._held[place:], []
            for token in new:
                self._held.append(self._standing_for(token, gone if fate == "respelled" else []))
                gone = []

    def _standing_for(self, token: int, gone: list[_Token]) -> _Token:
        chance = prod(each.chance for each in gone if each.chance is not None) if gone else None
        if self._alternatives is None:
            return _Token(token, None, chance)
        logprob = float(sum(each.logprob.logprob for each in gone if each.logprob))
        return _Token(
            token, Logprob(token, logprob, ((token, logprob),)[: self._alternatives]), chance
        )

    def _settled(self, step: Step) -> Step:
        limits = [edit.keep for edit in self._edits] + [self._hold] * (self._hold != RELEASE)
        count = max(min(limits) - self._released, 0) if limits else len(self._held)
        tokens, self._held[:count] = self._held[:count], []
        chances = [
            (at, t.chance) for at, t in enumerate(tokens, self._released) if t.chance is not None
        ]
        self._release(ids := tuple([token.id for token in tokens]))
        if step.outcome:  # the end token's
            chances += [(self._released, chance) for chance in self._chances.values()]
        spans = self._settled_spans(step.notes, is_all=not limits)
        notes = step.notes._replace(spans=spans, chances=chances)
        logprobs = tuple([token.logprob for token in tokens if token.logprob])
        return replace(step, tokens=ids, logprobs=logprobs, notes=notes)

    def _release(self, tokens: tuple[int, ...]) -> None:
        self._released += len(tokens)
        self._undivided += sum(map(len, map(self._pieces.__getitem__, tokens)))

    def _settled_spans(self, notes: Notes, is_all: bool) -> list[Span]:
        for span in notes.spans:
            if span.length < 0:
                total = sum(each.length for each in self._spans)
                self._spans = _split(self._spans, total + span.length)[0]
            else:
                self._spans.append(span)
        spans, self._spans = (self._spans, []) if is_all else _split(self._spans, self._undivided)
        self._undivided -= sum(span.length for span in spans)
        return spans


def _split(spans: list[Span], size: int) -> tuple[list[Span], list[Span]]:
    """Those of the first `size` bytes, and those of the rest."""
    for place, span in enumerate(spans):
        if span.length > size > 0:
            rest = span._replace(length=span.length - size, opens=False)
            return [*spans[:place], span._replace(length=size)], [rest, *spans[place + 1 :]]
        if span.length > size:
            return spans[:place], spans[place:]
        size -= span.length
    return spans, []
