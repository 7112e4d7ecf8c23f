"""The way from generations to one stream of events, shared by every endpoint."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from logitgate import safety_net
from logitgate.answer import Answer
from logitgate.engine.base import Engine, Job, Step
from logitgate.errors import (
    EngineDownError,
    EngineError,
    InvalidAnswerError,
    RequestError,
    StartupError,
)
from logitgate.generation import Event, Finish, Generation
from logitgate.grammar_service import GrammarService
from logitgate.metrics import Metrics
from logitgate.named_constraints import NamedConstraint, load_named_constraints
from logitgate.planning import Plan, plan_choices
from logitgate.prompts import Prompter
from logitgate.settings import Settings, configs_folder
from logitgate_grammar import Constraint, ConstraintError, Origin, Source, dump_source

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """An accepted request. The engine works only while `events` is open."""

    choices: int
    prompt_tokens: int
    warnings: tuple[str, ...]
    events: AsyncGenerator[Event, None]


class Pipeline:
    def __init__(self, settings: Settings, engine: Engine, prompter: Prompter) -> None:
        self.settings = settings
        self.engine = engine
        self.prompter = prompter
        self.metrics = Metrics()
        self._grammars = GrammarService(
            engine.model.vocabulary, settings.constraint_cache_mib << 20, self.metrics
        )

    @cached_property
    def named_constraints(self) -> dict[str, NamedConstraint]:
        folders = [configs_folder() / "constraints", *filter(None, [self.settings.constraints])]
        return load_named_constraints(folders, self.settings.json_layout)

    async def prepare(self) -> None:
        """Loads and compiles the named constraints. Raises StartupError."""
        for named in self.named_constraints.values():
            try:
                await self.compile(named.source, "constraint")
            except RequestError as error:
                raise StartupError(f"{named.path}: {error}") from error

    async def compile(self, source: Source, param: str | None) -> Constraint:
        """Raises a RequestError whose cause is the ConstraintError."""
        try:
            compiling = self._grammars.compile(dump_source(source))
            return await asyncio.shield(asyncio.wrap_future(compiling))
        except ConstraintError as error:
            message = f"Invalid {param or 'constraint'}: {error}"
            raise RequestError(message, param=param, code="invalid_constraint") from error

    async def start(self, generations: Sequence[Generation]) -> Run:
        """Raises RequestError for bad input; after this, only the server can be at fault."""
        if not self.engine.is_alive:
            raise EngineDownError
        plans: list[Plan] = []
        warnings: list[str] = []
        for generation in generations:
            constraint = await self.constraint_of(generation)
            warnings += constraint.warnings if constraint else ()
            plans += await asyncio.to_thread(
                plan_choices, generation, constraint, self.engine.model, self.settings
            )
        prompt_tokens = sum(len(each.prompt) + each.regenerated for each in generations)
        self.metrics.prompt_tokens.inc(prompt_tokens)
        events = _merge([self._choice(index, plan) for index, plan in enumerate(plans)])
        return Run(len(plans), prompt_tokens, tuple(dict.fromkeys(warnings)), events)

    async def constraint_of(self, generation: Generation) -> Constraint | None:
        if generation.source is None:
            return None
        try:
            return await self.compile(generation.source, generation.params.constraint)
        except RequestError:
            # A composed constraint does not say which of the caller's pieces is at fault.
            for param, source in generation.parts.given if generation.parts else ():
                await self.compile(source, param)
            raise

    async def _choice(self, index: int, plan: Plan) -> AsyncGenerator[Event, None]:
        started = time.perf_counter()
        answer = Answer(index, plan, self.engine.model.vocabulary)
        async with aclosing(self._steps(plan)) as steps:
            async for step in steps:
                for delta in answer.add(step):
                    yield delta
                if answer.finish:
                    break
        if answer.finish is None:
            raise EngineError("The engine ended the answer early.")
        for schema, text in answer.documents:
            await self._validate(schema, text)
        self._count(plan.generation, answer, answer.finish)
        self.metrics.answer_seconds.observe(time.perf_counter() - started)
        yield answer.finish

    async def _steps(self, plan: Plan) -> AsyncGenerator[Step, None]:
        origins: tuple[Origin, ...] = tuple("jump" for _ in plan.opening)
        if not isinstance(plan.work, Job):
            yield Step(plan.opening, end="stop", outcome=plan.work, origins=origins)
            return
        yield Step(plan.opening, origins=origins)
        async with aclosing(self.engine.generate(plan.work)) as steps:
            async for step in steps:
                yield step

    async def _validate(self, schema: Any, text: str) -> None:
        fault = await asyncio.to_thread(
            safety_net.find_fault, schema, text, self.settings.validation_timeout
        )
        if fault is not None:
            self.metrics.safety_net_failures.inc()
            logger.error("An answer failed its final validation: %s", fault)
            raise InvalidAnswerError(f"The answer failed its final validation: {fault}")

    def _count(self, generation: Generation, answer: Answer, finish: Finish) -> None:
        self.metrics.answers.labels(generation.kind, finish.reason).inc()
        self.metrics.completion_tokens.inc(finish.tokens)
        if outcome := answer.outcome:
            self.metrics.jumped_tokens.inc(outcome.jumped)
            self.metrics.vetoes.inc(outcome.vetoes)
            self.metrics.budget_closes.inc(finish.closed_at is not None and not outcome.truncated)


async def _merge(choices: Sequence[AsyncGenerator[Event, None]]) -> AsyncGenerator[Event, None]:
    """Events as they come. An error in one choice, or closing the stream, ends them all."""
    queue: asyncio.Queue[Event | Exception] = asyncio.Queue()

    async def pump(events: AsyncGenerator[Event, None]) -> None:
        try:
            async for event in events:
                queue.put_nowait(event)
        except Exception as error:
            queue.put_nowait(error)

    tasks = [asyncio.create_task(pump(events)) for events in choices]
    try:
        unfinished = len(tasks)
        while unfinished:
            event = await queue.get()
            if isinstance(event, Exception):
                raise event
            unfinished -= isinstance(event, Finish)
            yield event
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
