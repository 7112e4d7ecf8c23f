"""Makes each question's prompts. Whatever is wrong with a request shows here, before any pass."""

import hashlib
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from os.path import commonprefix
from typing import NamedTuple

from PIL.Image import Image

from logitgate.core.generation import PromptImage
from logitgate.engine.base import ModelInfo
from logitgate.errors import RequestError
from logitgate.pipeline.decisions import questions
from logitgate.pipeline.decisions.questions import DecisionTask, Question
from logitgate.prompts.composition import Content
from logitgate.prompts.conversation import Conversation
from logitgate.prompts.probing.chat_style import chat_style
from logitgate.prompts.prompter import Prompter
from logitgate.prompts.turns import Turn
from logitgate.settings import Settings

Tokens = tuple[int, ...]


class Answers(NamedTuple):
    """A question's options, as the model would write them."""

    prefix: Tokens
    """What all begin with."""
    rests: list[Tokens]


class QuestionPrompt(NamedTuple):
    tokens: Sequence[int]
    images: tuple[PromptImage, ...] = ()


@dataclass(frozen=True)
class Wording:
    """One way to put a question."""

    prompt: QuestionPrompt
    tells_options: bool
    blanks: list[QuestionPrompt]
    """The question about inputs that say nothing, if it is to be corrected."""
    prior_key: bytes


@dataclass(frozen=True)
class Prepared:
    wordings: list[Wording]
    answers: Answers
    correction: float


@dataclass
class Preparer:
    """Of one task. Its methods block, and raise RequestError."""

    task: DecisionTask
    pictures: Mapping[str, Image]
    prompter: Prompter
    model: ModelInfo
    settings: Settings

    def __post_init__(self) -> None:
        self._passes = self.task.option_count
        """One for each token of each option. An option that is yet to be spelled counts as one."""
        self._expanded: tuple[Tokens, QuestionPrompt] | None = None
        """A prompt with the input's images alone, before and after they got their tokens."""

    def prepare(self) -> Iterator[Prepared]:
        try:
            for index, question in enumerate(self.task.questions):
                yield self._question(question, f"questions[{index}]")
        except RequestError as error:
            error.param = "input" if error.param == "messages" else error.param
            raise

    def _question(self, question: Question, param: str) -> Prepared:
        task, settings = self.task, self.settings
        asked = task.prior_correction
        correction = settings.prior_correction if asked is None else asked
        shows_options = settings.show_options if task.show_options is None else task.show_options
        answers, wordings = self._answers(question, param), []
        self._passes += sum(len(rest) - 1 for rest in answers.rests)
        phrasings = questions.phrasings(question, shows_options, self.model.parameters)
        inputs = questions.inputs(task.turns, question, self.model.parameters)
        for turns, (phrasing, tells_options) in product(
            inputs[: 1 if self.pictures else None], phrasings
        ):
            prompt = self._prompt(turns, phrasing)
            same = [replace(turn, images=()) for turn in questions.preamble(turns, question)]
            blanks = [
                self._prompt([*same, blank], phrasing) for blank in questions.BLANKS if correction
            ]
            self._check_size([prompt, *blanks], answers, param)
            key = self._prior_key(phrasing, blanks, answers)
            wordings.append(Wording(prompt, tells_options, blanks, key))
        return Prepared(wordings, answers, correction)

    def _answers(self, question: Question, param: str) -> Answers:
        values: dict[Tokens, str | bool] = {}
        for option, text in zip(question.options, questions.answers(question), strict=True):
            if (tokens := self.prompter.encode("", text)) in values:
                pair = f"{values[tokens]!a:.80} from {option.value!a:.80}"
                raise RequestError(f"The model's tokenizer cannot tell {pair}.", param=param)
            values[tokens] = option.value
        shared = _shared_length([tokens[:-1] for tokens in values])
        return Answers(next(iter(values))[:shared], [tokens[shared:] for tokens in values])

    def _prompt(self, turns: Sequence[Turn], phrasing: Turn) -> QuestionPrompt:
        style = chat_style(self.prompter, self.settings, with_tools=False)
        # An answer that has begun leaves no room for thinking.
        conversation = Conversation(questions.followed(turns, phrasing), Content(), prefill="")
        tokens, _, images = conversation.compose(self.prompter, self.model.vocabulary, style)
        if not images:
            return QuestionPrompt(array("i", tokens))
        shown = [self.pictures[image.param] for image in images]
        return self._expand(tokens, shown) if phrasing.images else self._reuse(tokens, shown)

    def _expand(self, tokens: Tokens, shown: list[Image]) -> QuestionPrompt:
        assert self.model.vision is not None
        expanded, images = self.model.vision.expand(tokens, shown)
        return QuestionPrompt(array("i", expanded), images)

    def _reuse(self, tokens: Tokens, shown: list[Image]) -> QuestionPrompt:
        """The input's images are processed once, since prompts differ only after them."""
        self._expanded = self._expanded or (tokens, self._expand(tokens, shown))
        known, (expanded, images) = self._expanded
        shared = _shared_length([known, tokens])
        head = expanded[: len(expanded) - len(known) + shared]
        return QuestionPrompt(array("i", [*head, *tokens[shared:]]), images)

    def _check_size(self, prompts: list[QuestionPrompt], answers: Answers, param: str) -> None:
        length = max(len(prompt.tokens) for prompt in prompts)
        answer = len(answers.prefix) + max(map(len, answers.rests))
        if length + answer > self.model.context_length:
            raise RequestError(
                f"The input and {param} take {length} tokens and its options need {answer}, but "
                f"the model's maximum context length is {self.model.context_length}.",
                param="input",
                code="context_length_exceeded",
            )
        count, limit = self._passes, self.settings.max_decision_tokens
        if count * (length + answer) > limit:
            raise RequestError(
                f"The options take at least {count:,} tokens, each of which reads "
                f"{length + answer:,} others. That is above the limit of {limit:,} "
                "(max_decision_tokens). Ask fewer questions in a request, or shorten the options.",
                param="questions",
                code="limit_exceeded",
            )

    def _prior_key(self, phrasing: Turn, blanks: list[QuestionPrompt], answers: Answers) -> bytes:
        """With the salt, or the time that a request takes would tell what others have asked."""
        scheduling = self.task.scheduling
        pictures = [self.pictures[image.param] for image in phrasing.images]
        seen = [(each.size, hashlib.sha256(each.tobytes()).digest()) for each in pictures]
        prompts = [blank.tokens for blank in blanks]
        given = scheduling.adapter, scheduling.cache_salt, prompts, answers, seen
        return hashlib.sha256(ascii(given).encode()).digest()


def _shared_length(sequences: Sequence[Tokens]) -> int:
    return len(commonprefix(sequences))  # noqa: RUF071  # of tokens, not of paths
