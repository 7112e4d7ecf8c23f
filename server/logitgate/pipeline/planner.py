"""Settles a generation's budget and defaults, and makes one engine job for each choice.

Whatever is wrong with a request shows here, before any stream starts.
"""

import random
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

from logitgate.core.generation import Generation, OnLength, Sampling, Scheduling
from logitgate.engine.base import Job, ModelInfo
from logitgate.errors import RequestError
from logitgate.settings import Settings
from logitgate.workers.messages import ProcessorSpec, Summary
from logitgate_grammar import Input, Outcome, Respelling
from logitgate_grammar.composed.parts import Span
from logitgate_grammar.constraint import ForcedPrefix
from logitgate_grammar.decoding.interface import Options

_STRUCTURE = re.compile(rb'[][{}",:]|null')


@dataclass(frozen=True)
class Plan:
    """How one choice is produced."""

    generation: Generation
    on_length: OnLength
    forced_prefix: tuple[int, ...]
    """The answer's forced first tokens. They ride in the job's prompt and cost no step."""
    work: Job | Outcome
    """What the engine has to do, or the outcome if the forced prefix is the whole answer."""
    spans: tuple[Span, ...] = ()
    """How the answer divides, if the forced prefix is all of it."""
    scoring: Job | None = None
    """Gives the logprobs of an echoed prompt. vLLM would lose them at a veto in `work`."""
    is_first: bool = True
    """Of its prompt's choices."""
    has_quotes: bool = False


def plan_choices(
    generation: Generation,
    summary: Summary | None,
    needed: int,
    model: ModelInfo,
    settings: Settings,
) -> list[Plan]:
    """`needed` is the least budget to accept. Raises RequestError."""
    _check_tokens(generation, model)
    check_priority(generation.scheduling, model)
    plan = _Planner(generation, model, settings).plan(summary, needed)
    plan = replace(plan, scoring=_scoring(generation)) if generation.echo is not None else plan
    return [_for_choice(plan, index) for index in range(generation.n)]


def budget_of(generation: Generation, model: ModelInfo, settings: Settings) -> int:
    return _Planner(generation, model, settings).budget


class _Planner:
    def __init__(self, generation: Generation, model: ModelInfo, settings: Settings) -> None:
        self._generation = generation
        self._model = model
        self._on_length = generation.on_length or settings.on_length
        jump = settings.jump_forward if generation.jump is None else generation.jump
        self._resolves = (generation.on_conflict or settings.on_conflict) == "resolve"
        self._jump = jump and generation.sampling.allows_jumps
        asked = generation.max_tokens
        self._asked = settings.default_max_tokens if asked is None else asked
        # A constraint keeps one position for the end token, which the budget does not count.
        self._room = model.context_length - len(generation.prompt) - (generation.source is not None)
        self.budget = min(self._asked + generation.regenerated, self._room)
        self._min_tokens = min(generation.min_tokens + generation.regenerated, self.budget)

    def plan(self, summary: Summary | None, needed: int) -> Plan:
        if self._room < 1:
            raise self._context_error(1)
        _check_values(self._generation)
        if summary is None:
            return self._free()
        return self._constrained(summary, needed)

    def _free(self) -> Plan:
        asked = self._generation
        if not self.budget:
            return Plan(asked, self._on_length, (), Outcome(truncated=True))
        job = Job(
            prompt=asked.prompt,
            sampling=asked.sampling,
            max_tokens=self.budget,
            min_tokens=self._min_tokens,
            ignore_eos=asked.ignore_eos,
            is_watched=asked.is_watched,
            stop_tokens=asked.stop_tokens,
            scheduling=asked.scheduling,
            images=asked.images,
        )
        return Plan(asked, self._on_length, (), job)

    def _constrained(self, summary: Summary, needed: int) -> Plan:
        if self.budget < needed and self._on_length != "truncate":
            raise self._budget_error(needed, summary.passage_tokens)
        asked, spec = self._generation, self._spec(summary, needed)
        known = (
            summary.forced_prefix
            if _begins_with(summary.forced_prefix, spec.options)
            else ForcedPrefix()
        )
        plan = partial(Plan, asked, self._on_length, has_quotes=summary.has_quotes)
        forced_prefix = known.tokens
        if known.is_whole:
            return plan(forced_prefix, Outcome(jumped=len(forced_prefix)), known.spans)
        if self._model.vocabulary.decode(forced_prefix[-1:]) == " ":
            forced_prefix = forced_prefix[:-1]  # to see the model's first choice there
        job = Job(
            prompt=asked.prompt + forced_prefix,
            sampling=asked.sampling,
            max_tokens=self.budget - len(forced_prefix) + 1,
            spec=replace(spec, forced_prefix=forced_prefix),
            spare_tokens=self._room - self.budget,
            is_watched=asked.is_watched,
            scheduling=asked.scheduling,
            images=asked.images,
        )
        return plan(forced_prefix, job)

    def _spec(self, summary: Summary, needed: int) -> ProcessorSpec:
        asked, parts = self._generation, self._generation.parts
        given = Input(() if asked.kind == "none" else asked.input, bool(asked.images))
        options = Options(
            max_tokens=self.budget,
            jump=self._jump,
            close=self._on_length != "truncate",
            min_tokens=self.budget if asked.ignore_eos else self._min_tokens,
            stop=asked.stop,
            keep_stop=asked.keep_stop,
            stop_tokens=tuple({*asked.stop_tokens} - {*self._model.vocabulary.eos_tokens}),
            part_limits=parts.limits(self.budget - needed) if parts else {},
            # Some clients run any call that parses, so only the request can have one closed.
            unclosed_parts=parts.of_calls if parts and asked.on_length is None else (),
            mend=self._may_mend(),
            respelling=Respelling(
                self._room, given, self._resolves, dict(asked.sampling.logit_bias)
            ),
            # vLLM takes an output's logprobs from its last step alone.
            is_streamed=asked.is_watched or asked.sampling.logprobs is not None,
        )
        return ProcessorSpec(
            source_text=asked.source_text,
            options=options,
            trace=asked.trace,
            is_scored=asked.confidence,
            is_costly=summary.is_costly,
            passages=(asked.passages or ()) if summary.has_quotes else None,
        )

    def _may_mend(self) -> bool:
        """A bias on JSON's structure, on a blank or on the end is the caller's say in those."""
        pieces = map(self._model.vocabulary.token_bytes, self._generation.sampling.logit_bias)
        return all(piece.strip() and not _STRUCTURE.search(piece) for piece in pieces)

    def _budget_error(self, needed: int, passage_tokens: int) -> RequestError:
        """It names the prompt if another would do, so that a batch can go on past this one."""
        if needed > self._room:
            return self._context_error(needed)
        is_the_prompts = needed - passage_tokens <= self.budget
        answer = "answer that quotes this prompt" if is_the_prompts else "answer"
        needed -= self._generation.regenerated
        param = self._generation.params.max_tokens
        limit = "the server's default budget" if self._generation.max_tokens is None else param
        return RequestError(
            f"The shortest valid {answer} takes {needed} tokens, but {limit} is {self._asked}. "
            f"Set {param} to at least {needed}.",
            param=self._generation.params.prompt if is_the_prompts else param,
            code="budget_too_small",
        )

    def _context_error(self, needed: int) -> RequestError:
        pictured = sum(image.length for image in self._generation.images)
        share = f", {pictured} of them for images," if pictured else ""
        return RequestError(
            f"The prompt takes {len(self._generation.prompt)} tokens{share} and the answer needs "
            f"at least {needed} and an end token, but the model's maximum context length is "
            f"{self._model.context_length}. Shorten the prompt.",
            param=self._generation.params.prompt,
            code="context_length_exceeded",
        )


def _scoring(asked: Generation) -> Job | None:
    if (count := asked.sampling.logprobs) is None:
        return None
    return Job(asked.prompt, Sampling(), 1, scheduling=asked.scheduling, prompt_logprobs=count)


def _begins_with(prefix: ForcedPrefix, options: Options) -> bool:
    """Where a tight budget or a part's limit could change it, the engine works it out."""
    is_unlimited = all(limit > len(prefix.tokens) for limit in options.part_limits.values())
    return options.jump and options.max_tokens >= prefix.least_budget and is_unlimited


def _check_values(asked: Generation) -> None:
    """These fields go by a value's pointer."""
    fields = {"confidence": asked.confidence, "stream_options.include_values": asked.streams_values}
    for param in (name for name, is_asked in fields.items() if is_asked):
        if asked.kind == "none":
            advice = " For free text, use logprobs." * (param == "confidence")
            raise RequestError(f"{param} needs a constraint or tools.{advice}", param=param)
        if asked.kind == "structural_tag":
            message = f"{param} does not go with a structural tag. Use tools or a template."
            raise RequestError(message, param=param)


def _check_tokens(generation: Generation, model: ModelInfo) -> None:
    if not generation.prompt:
        raise RequestError("The prompt is empty.", param=generation.params.prompt)
    check_token_ids(generation.prompt, generation.params.prompt, model)
    check_token_ids(generation.sampling.logit_bias, "logit_bias", model)
    check_token_ids(generation.stop_tokens, "stop_token_ids", model)


def check_priority(scheduling: Scheduling, model: ModelInfo) -> None:
    if scheduling.priority and not model.heeds_priority:
        message = "priority needs a server that runs with --scheduling-policy priority."
        raise RequestError(message, param="priority", code="unsupported_parameter")


def check_token_ids(tokens: Collection[int], param: str, model: ModelInfo) -> None:
    size = model.vocabulary.size
    for token in (min(tokens), max(tokens)) if tokens else ():
        if not 0 <= token < size:
            reason = f"{param} has the token id {token}; this model's go from 0 to {size - 1}."
            raise RequestError(reason, param=param)


def _for_choice(plan: Plan, index: int) -> Plan:
    if index == 0 or not isinstance(plan.work, Job):
        return plan
    work = replace(plan.work, sampling=_reseeded(plan.work.sampling, index))
    return replace(plan, work=work, is_first=False)


def _reseeded(sampling: Sampling, index: int) -> Sampling:
    """Not `seed + index`, which would make neighbouring seeds share their choices."""
    if sampling.seed is None:
        return sampling
    return replace(sampling, seed=random.Random(f"{sampling.seed}/{index}").getrandbits(63))
