"""Takes an inquiry through the limits, the queue, the engine and the accounts."""

import time
from collections.abc import Mapping

from PIL.Image import Image

from logitgate.deciding.preparing import Prepared, Preparer
from logitgate.deciding.questions import Decided, Inquiry
from logitgate.deciding.scoring import Priors, Scorer
from logitgate.engine.base import Engine
from logitgate.errors import RequestError
from logitgate.flow.admission import Ticket
from logitgate.flow.offloading import by_size
from logitgate.flow.tasks import each_of
from logitgate.generation import Finish
from logitgate.images.decoding import decode_images
from logitgate.images.loader import ImageLoader
from logitgate.planning import check_priority
from logitgate.prompts.prompter import Prompter
from logitgate.settings import Settings
from logitgate.telemetry.accounting import Accounts

_AT_ONCE = 64
_AT_ONCE_WITH_IMAGES = 4
"""Each job carries a copy of their pixels to the engine."""


class Decider:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        prompter: Prompter,
        images: ImageLoader,
        accounts: Accounts,
    ) -> None:
        self._settings = settings
        self._engine = engine
        self._prompter = prompter
        self._images = images
        self._accounts = accounts
        self._priors = Priors()

    async def decide(self, inquiry: Inquiry, ticket: Ticket | None) -> list[Decided]:
        began, count = time.perf_counter(), len(inquiry.questions)
        self._check(inquiry)
        if ticket:
            ticket.reserve(count, "questions")
        questions = await self._prepare(inquiry, ticket)
        most = _AT_ONCE_WITH_IMAGES if inquiry.images else _AT_ONCE
        jobs = sum(len(each.answers.rests) * len(each.wordings) for each in questions)
        at_once = min(jobs, most, self._settings.max_open_answers)
        if ticket:
            ticket.reserve(max(count, at_once), "questions")
        scorer = Scorer(self._engine, self._priors, inquiry.scheduling, at_once)

        async def answer(question: Prepared) -> Decided:
            verdict = await scorer.verdict(question)
            finish = Finish(0, "stop", verdict.passes)
            self._accounts.add_prompt(verdict.prompt_tokens)
            self._accounts.add_answer("decision", finish, time.perf_counter() - began)
            return verdict

        return await each_of(answer, questions, at_once)

    def _check(self, inquiry: Inquiry) -> None:
        check_priority(inquiry.scheduling, self._engine.model)
        count, limit = inquiry.option_count, self._settings.max_decision_options
        if count > limit:
            raise RequestError(
                f"The questions have {count:,} options in all, above the limit of {limit:,} "
                "(max_decision_options). Ask them in several requests.",
                param="questions",
                code="limit_exceeded",
            )

    async def _prepare(self, inquiry: Inquiry, ticket: Ticket | None) -> list[Prepared]:
        def prepare(pictures: Mapping[str, Image]) -> list[Prepared]:
            model = self._engine.model
            prepared = Preparer(inquiry, pictures, self._prompter, model, self._settings).prepare()
            return ticket.collect(prepared) if ticket else list(prepared)

        if not inquiry.images:
            return await by_size(_work_of(inquiry), prepare, {})
        files, pixels = await self._images.gather(inquiry.images), self._settings.max_image_pixels
        return await self._images.offload(lambda: prepare(decode_images(files, pixels)))


def _work_of(inquiry: Inquiry) -> int:
    """In bytes of a prompt. Rendering a question's eight prompts takes as long as 8,000."""
    return len(inquiry.questions) * (len(repr(inquiry.turns)) + 8000) + len(repr(inquiry.questions))
