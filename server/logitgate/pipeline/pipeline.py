"""The way from generations to one stream of events, shared by every endpoint."""

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from cachetools import LRUCache

from logitgate.core import logs, traces
from logitgate.core.generation import (
    Delta,
    Echo,
    Event,
    Finish,
    FinishReason,
    Generation,
    Logprob,
    Sampling,
)
from logitgate.core.metrics import Metrics
from logitgate.core.parts import Parts
from logitgate.core.tasks import by_size
from logitgate.engine.base import Engine, Job, Step
from logitgate.errors import EngineDownError, EngineError, RequestError, StartupError
from logitgate.pipeline.accounting import Accounts, sightings
from logitgate.pipeline.admission import SharedState, Ticket
from logitgate.pipeline.decisions.decider import Decider
from logitgate.pipeline.decisions.questions import DecisionTask, OptionScores
from logitgate.pipeline.grammar_service import GrammarService, digest_of
from logitgate.pipeline.heartbeat import Heartbeat
from logitgate.pipeline.named_constraints import NamedConstraint, load_named_constraints
from logitgate.pipeline.output.answer import Answer
from logitgate.pipeline.output.overruled import as_error
from logitgate.pipeline.output.quotes import Quotes, meant
from logitgate.pipeline.output.validation import OutputValidator
from logitgate.pipeline.planner import Plan, budget_of, plan_choices
from logitgate.pipeline.streams import Interruption, merge
from logitgate.prompts.images.loader import ImageLoader
from logitgate.prompts.prompter import Prompter
from logitgate.settings import Settings, configs_folder
from logitgate.workers.limits import LimitError
from logitgate.workers.messages import CompileRequest, Notes, Summary
from logitgate_grammar import ConstraintError, Quote
from logitgate_grammar.decoding.interface import Origin
from logitgate_grammar.sources import dump_source

Asked = TypeVar("Asked", Generation, DecisionTask)


@dataclass(frozen=True)
class Run:
    """An accepted request. The engine works only while `events` is open."""

    model: str
    choices: int
    prompt_tokens: int
    warnings: tuple[str, ...]
    events: AsyncGenerator[Event, None]


class Pipeline:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        prompter: Prompter,
        shared: SharedState | None = None,
    ) -> None:
        self.settings = settings
        self.engine = engine
        self.prompter = prompter
        self.shared = shared or SharedState()
        self.metrics = Metrics(is_shared=self.shared.front_ends > 1)
        self.interruption = Interruption()
        self.heartbeat = Heartbeat(engine, settings.stall_seconds)
        self.images = ImageLoader(settings, engine.model.vision)
        self._accounts = Accounts(self.metrics, settings.max_schema_names)
        self._decider = Decider(settings, engine, prompter, self.images, self._accounts)
        self._validator = OutputValidator(self.metrics, settings.validation_timeout)
        self._grammars = GrammarService(engine.compile, self.metrics)
        # An agent sends the same tools with every turn.
        self._unreadable: LRUCache[str, dict[str, str]] = LRUCache(1 << 20, _size_of)

    @property
    def is_alive(self) -> bool:
        return self.engine.is_alive and not self.shared["failed"]

    @cached_property
    def named_constraints(self) -> dict[str, NamedConstraint]:
        folders = [configs_folder() / "constraints", *filter(None, [self.settings.constraints])]
        return load_named_constraints(folders, self.settings.json_style)

    async def prepare(self) -> None:
        """Loads the adapters, and compiles the named constraints. Raises StartupError."""
        await self.engine.prepare()
        for named in self.named_constraints.values():
            try:
                await self.compile(dump_source(named.source), "constraint")
            except RequestError as error:
                raise StartupError(f"{named.path}: {error.__cause__}") from error

    async def compile(self, source_text: str, param: str | None) -> Summary:
        """Raises a RequestError whose cause is the ConstraintError."""
        try:
            if known := self._grammars.known(source_text):
                return known
            with traces.span("compile"):
                return await self.interruption.race(self._grammars.compile(source_text))
        except ConstraintError as error:
            raise _invalid(param, error) from error

    async def start(self, generations: Sequence[Generation], ticket: Ticket | None = None) -> Run:
        """Raises RequestError for bad input; after this, only the server can be at fault."""
        if not self.is_alive:
            raise EngineDownError
        began = time.perf_counter()
        if ticket:
            ticket.reserve(sum(generation.n for generation in generations))
        plans: list[Plan] = []
        warnings: list[str] = []
        for generation in (_salted(each, ticket) for each in generations):
            if summary := await self.summary_of(generation):
                summary = await self._bound(summary, generation.source_text, generation)
            warnings += [*generation.warnings, *(summary.warnings if summary else ())]
            warnings += await self._check_unused(generation)
            needed = await self._least_budget(generation, summary)
            plans += plan_choices(generation, summary, needed, self.engine.model, self.settings)
        prompt_tokens = sum(len(each.prompt) + each.regenerated for each in generations)
        self._accounts.add_prompt(prompt_tokens)
        choices = [
            self._prewarm(index, plan.generation)
            if plan.generation.prewarms
            else self._choice(index, plan, began)
            for index, plan in enumerate(plans)
        ]
        events = merge(choices, self.interruption)
        model = generations[0].scheduling.adapter or self.settings.model_name
        return Run(model, len(plans), prompt_tokens, tuple(dict.fromkeys(warnings)), events)

    async def decide(self, task: DecisionTask, ticket: Ticket) -> list[OptionScores]:
        """Raises RequestError for bad input, before the engine has any work."""
        if not self.is_alive:
            raise EngineDownError
        return await self.interruption.race(self._decider.decide(_salted(task, ticket), ticket))

    async def summary_of(self, generation: Generation) -> Summary | None:
        if generation.source is None:
            return None
        try:
            return await self.compile(generation.source_text, generation.params.constraint)
        except RequestError:
            if faults := generation.parts and await self._faults_in(generation.parts):
                raise next(iter(faults.values())) from None
            raise

    async def unreadable_tools(self, generation: Generation) -> dict[str, RequestError]:
        """The faults of those that the request can do without, by the field of each schema."""
        parts, text = generation.parts, generation.source_text
        if not (parts and parts.dispensable):
            return {}
        if known := self._unreadable.get(key := digest_of(f"{parts.dispensable}{text}")):
            return {param: _invalid(param, reason) for param, reason in known.items()}
        try:
            await self.compile(text, generation.params.constraint)
            return {}
        except RequestError:
            if not (faults := await self._faults_in(parts)):
                raise
        if all(fault.code == "invalid_constraint" for fault in faults.values()):  # no timeout
            self._unreadable[key] = {at: str(fault.__cause__)[:500] for at, fault in faults.items()}
        return faults

    async def lacks_room_to_think(self, generation: Generation) -> bool:
        if not (generation.parts and generation.parts.is_cramped(0)):  # it has no least size
            return False
        needed = await self._least_budget(generation, await self.summary_of(generation))
        spare = budget_of(generation, self.engine.model, self.settings) - needed
        return generation.parts.is_cramped(spare)

    async def _bound(self, summary: Summary, source_text: str, asked: Generation) -> Summary:
        """The same for the generation's passages, if the constraint has quotes."""
        if not summary.has_quotes:
            return summary
        param = asked.params.constraint
        if asked.kind == "structural_tag":
            message = "x-quote does not go with a structural tag. Use tools or a template."
            raise RequestError(message, param=param)
        binding = self.engine.compile(
            CompileRequest(source_text, asked.passages or ()), summary.is_costly
        )
        try:
            bound = await self.interruption.race(binding)
        except LimitError as error:
            raise _invalid(param, error) from error
        except ConstraintError as error:
            raise RequestError(str(error), param=param, code="quote_not_found") from error
        more = bound.min_tokens - summary.min_tokens
        return replace(bound, passage_tokens=more)

    async def _faults_in(self, parts: Parts) -> dict[str, RequestError]:
        """A composed constraint does not say which of the caller's pieces is at fault."""
        faults = {}
        for param, source in parts.given:
            try:
                await self.compile(dump_source(source), param)
            except RequestError as error:
                if param not in parts.dispensable:
                    raise
                faults[param] = error
        return faults

    async def _check_unused(self, generation: Generation) -> list[str]:
        unused = generation.parts.unused if generation.parts else ()
        for param, source in unused:
            await self.compile(dump_source(source), param)
        return [f"{param} is not used, since tool_choice demands a call." for param, _ in unused]

    async def _least_budget(self, generation: Generation, summary: Summary | None) -> int:
        if generation.parts and generation.parts.without_calls:
            text = dump_source(generation.parts.without_calls)
            summary = await self.compile(text, generation.params.constraint)
            summary = await self._bound(summary, text, generation)
        return summary.min_tokens if summary else 0

    async def _prewarm(self, index: int, asked: Generation) -> AsyncGenerator[Event, None]:
        """The engine reads a prompt only to pick a token, which is dropped."""
        job = Job(asked.prompt, Sampling(), 1, scheduling=asked.scheduling, images=asked.images)
        async with aclosing(self.engine.generate(job)) as steps:
            cached = [step.cached_tokens async for step in steps]
        yield Finish(index, "stop", 0, cached_tokens=cached[-1])

    async def _choice(self, index: int, plan: Plan, began: float) -> AsyncGenerator[Event, None]:
        asked, answer = plan.generation, Answer(index, plan, self.engine.model.vocabulary)
        if asked.echo is not None:
            yield Echo(index, asked.echo, await self._score(plan), first_token=asked.prompt[0])
        try:
            async with aclosing(self._deltas(answer, plan, began)) as deltas:
                async for delta in deltas:
                    yield delta
        finally:  # a caller that leaves has used them too
            logs.tally(completion_tokens=answer.tokens)
        if answer.finish is None:
            raise EngineError("The engine ended the answer early.")
        documents = answer.documents()
        if plan.has_quotes:
            answer.finish = replace(answer.finish, quotes=await self._checked_quotes(answer, asked))
        else:
            for _, schema, text in documents:
                await self._validator.check(schema, text, asked.source_text)
        for grammar, text in answer.grammars():
            await self._validator.check_grammar(grammar, self.engine.model.vocabulary, text)
        if answer.outcome is not None:
            size = len(asked.source_text) + 4 * answer.finish.tokens
            seen = await by_size(size, sightings, asked, documents, answer.overrulings)
            self._accounts.add_outcome(answer.outcome, answer.finish, seen)
        self._accounts.add_answer(asked.kind, answer.finish, time.perf_counter() - began)
        yield answer.finish

    async def _deltas(
        self, answer: Answer, plan: Plan, began: float
    ) -> AsyncGenerator[Delta, None]:
        asked, overrulings = plan.generation, answer.overrulings
        is_strict = (asked.on_conflict or self.settings.on_conflict) == "error"
        places_quotes = plan.has_quotes and asked.streams_values
        searched = sum(map(len, asked.passages or ())) if places_quotes else 0
        async with aclosing(self._steps(plan, began)) as steps:
            async for step in steps:
                deltas = await by_size(searched, answer.add, step)
                # Before the value's text, so that no call is ever whole.
                if faults := overrulings.found if is_strict else overrulings.declined:
                    self._accounts.add_refusal(sightings(asked, [], overrulings))
                    raise as_error(faults[0], is_declined=not is_strict)
                for delta in deltas:
                    yield delta
                if answer.finish:
                    break

    async def _checked_quotes(self, answer: Answer, asked: Generation) -> dict[str, Quote]:
        """Only validation tells which values the schema wants quoted."""
        size, searched = sum(map(len, asked.passages or ())), 0
        passages = await by_size(size, asked.index_passages)
        places, asked_for = dict[str, list[Quote]](), set[str]()
        streamed = iter(answer.quote_finder.chosen if answer.quote_finder else ())
        for pointer, schema, text in answer.documents():
            searched += size * (1 + text.count(",")) + len(text)  # each value is looked up
            found = await by_size(searched, Quotes, text, passages)
            await self._validator.check(schema, text, asked.source_text, found)
            places |= {pointer + inner: quotes for inner, quotes in found.places.items()}
            places |= {pointer + inner: [quote] for inner, quote in next(streamed, {}).items()}
            asked_for |= {
                pointer + inner
                for inner in await by_size(len(asked.source_text), found.asked_for, schema)
            }
        # Values that are no quotes still tell where their neighbours stand.
        chosen = await by_size(searched, meant, places, passages)
        return {pointer: quote for pointer, quote in chosen.items() if pointer in asked_for}

    async def _score(self, plan: Plan) -> tuple[Logprob, ...]:
        if plan.scoring is None:
            return ()
        async with aclosing(self.engine.generate(plan.scoring)) as steps:
            return tuple([entry async for step in steps for entry in step.prompt_logprobs])

    async def _steps(self, plan: Plan, began: float) -> AsyncGenerator[Step, None]:
        jump: Origin = "jump"
        origins = (jump,) * len(plan.forced_prefix)
        if not isinstance(plan.work, Job):
            end: FinishReason = "length" if plan.work.truncated else "stop"
            yield Step(plan.forced_prefix, (), end, plan.work, Notes(origins, plan.spans))
            return
        yield Step(plan.forced_prefix, notes=Notes(origins))
        async with aclosing(self.engine.generate(plan.work)) as steps:
            is_first = True
            async for step in steps:
                if is_first:
                    self.metrics.first_token_seconds.observe(time.perf_counter() - began)
                is_first = False
                yield step


def _salted(asked: Asked, ticket: Ticket | None) -> Asked:
    """Or `cached_tokens`, and the time that a prompt takes, would tell what others have sent."""
    if not (ticket and ticket.tenant):
        return asked
    return replace(asked, scheduling=asked.scheduling.within(ticket.tenant))


def _invalid(param: str | None, reason: ConstraintError | str) -> RequestError:
    code = "limit_exceeded" if isinstance(reason, LimitError) else "invalid_constraint"
    return RequestError(f"Invalid {param or 'constraint'}: {reason}", param=param, code=code)


def _size_of(reasons: dict[str, str]) -> int:
    return sum(len(reason) + 200 for reason in reasons.values())
