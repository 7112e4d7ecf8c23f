"""Makes generations of parsed requests, for the model and the settings at hand."""

import json
import sys
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, NamedTuple

from PIL.Image import Image

from logitgate.api.openai.requests.completions import CompletionRequest, Prompt
from logitgate.api.openai.requests.conversation import ConversationRequest
from logitgate.api.openai.requests.generation import (
    MAX_CHOICES,
    UNLIMITED,
    GenerationRequest,
    ModelFields,
    token_biases,
)
from logitgate.api.openai.requests.tools import tool_use
from logitgate.core.generation import Generation, Params, PromptImage, Sampling, Scheduling
from logitgate.core.tasks import by_size
from logitgate.engine.base import ModelInfo
from logitgate.errors import PromptTooLongError, RequestError, UnknownModelError
from logitgate.pipeline.pipeline import Pipeline
from logitgate.pipeline.planner import check_token_ids
from logitgate.prompts.composition import Composition, Content, heal
from logitgate.prompts.conversation import Conversation
from logitgate.prompts.probing.chat_style import chat_style
from logitgate.settings import Settings
from logitgate_grammar import JsonSchema

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True)
class Concessions:
    """What a request has to do without, as only compiling its constraint shows."""

    unreadable_tools: Mapping[str, RequestError] = field(default_factory=dict)
    no_thinking: bool = False


class _Composed(NamedTuple):
    prompt: tuple[int, ...]
    images: tuple[PromptImage, ...]
    composition: Composition


async def translate(
    request: ConversationRequest, pipeline: Pipeline, param: str, size: int
) -> Generation:
    """`size` is that of the prompt's text, in bytes. Raises RequestError."""
    files = await pipeline.images.gather(images) if (images := request.images()) else {}

    async def of_text(without: Concessions) -> Generation:
        return await by_size(size, _converse, request, {}, pipeline, param, without)

    generation = await of_text(without := Concessions())
    if faults := await pipeline.unreadable_tools(generation):
        generation = await of_text(without := Concessions(faults))
    if await pipeline.lacks_room_to_think(generation):
        generation = await of_text(without := replace(without, no_thinking=True))
    if not files:
        return generation
    return await pipeline.images.with_pictures(
        files, lambda pictures: _converse(request, pictures, pipeline, param, without)
    )


async def prompt_of(request: ConversationRequest, pipeline: Pipeline) -> tuple[int, ...]:
    unhealed = request.model_copy(update={"token_healing": False})
    return (await translate(unhealed, pipeline, "messages", sys.maxsize)).prompt


def _converse(
    request: ConversationRequest,
    pictures: Mapping[str, Image],
    pipeline: Pipeline,
    param: str,
    without: Concessions,
) -> Generation:
    """Raises RequestError. Blocks."""
    conversation, warnings = _conversation(request, pipeline, without)
    compose = partial(_compose, pictures, pipeline)
    try:
        prompt, images, composition = compose(conversation)
        room = _prompt_room(request, pipeline) if request.drops_turns() else len(prompt)
        if len(prompt) > room and (starts := conversation.later_exchanges()):
            since = conversation.since
            index = bisect_left(
                starts[:-1], True, key=lambda s: len(compose(since(s)).prompt) <= room
            )
            prompt, images, composition = compose(since(starts[index]))
            warnings.append(f"truncation dropped the earliest {index + 1} of the exchanges.")
    except RequestError as error:
        error.param = param if error.param == "messages" else error.param
        raise
    healed = composition.healing.tokens if composition.healing else 0
    kept = _truncated(prompt, request, pipeline, healed + 1)
    given = tuple(turn.content for turn in conversation.turns if turn.role != "assistant")
    free = _free(request, pipeline, kept, param, request.passages(), given)
    if images:
        free = _with_images(free, images, cut=len(prompt) - len(free.prompt))
        if lost := len(images) - len(free.images):
            warnings.append(f"truncate_prompt_tokens dropped the earliest {lost} of the images.")
    if warnings or not request.shows_reasoning:
        free = replace(free, warnings=tuple(warnings), shows_reasoning=request.shows_reasoning)
    return composition.apply(free)


def _compose(
    pictures: Mapping[str, Image], pipeline: Pipeline, conversation: Conversation
) -> _Composed:
    model = pipeline.engine.model
    style = chat_style(pipeline.prompter, pipeline.settings, conversation.tools is not None)
    prompt, composition, images = conversation.compose(pipeline.prompter, model.vocabulary, style)
    if not (pictures and images):
        return _Composed(prompt, (), composition)
    assert model.vision is not None
    shown = [pictures[image.param] for image in images]
    return _Composed(*model.vision.expand(prompt, shown), composition)


def _with_images(free: Generation, images: tuple[PromptImage, ...], cut: int) -> Generation:
    """Its prompt has lost its first `cut` tokens. An image that has lost any loses them all."""
    whole = max([cut, *(image.end for image in images if image.start < cut)])
    kept = (replace(image, start=image.start - whole) for image in images if image.start >= whole)
    return replace(free, prompt=free.prompt[whole - cut :], images=tuple(kept))


def _conversation(
    request: ConversationRequest, pipeline: Pipeline, without: Concessions
) -> tuple[Conversation, list[str]]:
    """With the warnings about what it lacks."""
    settings, turns = pipeline.settings, request.turns()
    content = request.content(settings.json_style, pipeline.named_constraints)
    style = request.style(settings.json_style)._replace(layout="spaced")  # as models write calls
    continues = request.continues(turns, content)
    tools, warnings = tool_use(request.offer(), style, without.unreadable_tools)
    warnings += request.unused()
    thinking, variables = request.thinking_budget(), request.variables()
    if without.no_thinking:
        warnings.append(
            f"{thinking.param} is not used: {request.budget()[0]} leaves no room to think."
        )
        thinking = replace(thinking, effort="none", tokens=None)
        variables = variables | {"enable_thinking": False}
    conversation = Conversation(
        turns=turns[:-1] if continues else turns,
        content=content,
        tools=tools,
        thinking=thinking,
        prefill=turns[-1].content if continues else None,
        variables=variables,
        show_schema=settings.show_schema if request.show_schema is None else request.show_schema,
        verbosity=request.asked_verbosity(),
        heals=_heals(request, pipeline),
        add_special_tokens=request.add_special_tokens,
    )
    _check_size(conversation, pipeline)
    return conversation, warnings


def _check_size(conversation: Conversation, pipeline: Pipeline) -> None:
    """The intake has measured the messages, but cannot tell what else goes into the prompt."""
    settings = pipeline.settings
    limit = settings.prompt_limit(pipeline.engine.model.context_length)
    for param, definitions in _shown(conversation):
        sizes = [len(_compact(each)) for each in definitions]
        if (largest := max(sizes)) > settings.max_schema_bytes:
            message = (
                f"{param} has a definition of {largest:,} characters with its descriptions, above "
                f"the limit of {settings.max_schema_bytes:,} (max_schema_bytes)."
            )
            raise RequestError(message, param=param, code="limit_exceeded")
        if sum(sizes) > limit:
            raise PromptTooLongError(param, sum(sizes), limit)


def _shown(conversation: Conversation) -> Iterator[tuple[str, list[Any]]]:
    content, tools = conversation.content, conversation.tools
    if tools:
        yield tools.shown[0].param.partition("[")[0], [tool.shown() for tool in tools.shown]
    if conversation.show_schema and content.param and not (tools and tools.mode == "required"):
        schema = content.source.schema if isinstance(content.source, JsonSchema) else None
        yield content.param, [content.description, schema, *content.tables]
    if conversation.variables:
        yield "chat_template_kwargs", [conversation.variables]


def complete(request: CompletionRequest, pipeline: Pipeline) -> Iterator[Generation]:
    """Raises RequestError. Blocks."""
    if len(request.prompt) * request.n > MAX_CHOICES:
        raise RequestError(f"The number of prompts times n is above {MAX_CHOICES}.", param="prompt")
    content = request.content(pipeline.settings.json_style, pipeline.named_constraints)
    for prompt in request.prompt:
        yield _completion(prompt, content, request, pipeline)


def _completion(
    prompt: Prompt, content: Content, request: CompletionRequest, pipeline: Pipeline
) -> Generation:
    prompter, model, text = pipeline.prompter, pipeline.engine.model, None
    if isinstance(prompt, str):
        whole, text = prompter.text(prompt, request.add_special_tokens), prompt
    else:
        check_token_ids(whole := tuple(prompt), "prompt", model)
    tokens = _truncated(whole, request, pipeline)
    heals = text and request.max_tokens != 0 and _heals(request, pipeline)
    healing = heal(tokens, text, model.vocabulary) if text and heals else None
    free = _free(
        request, pipeline, tokens, "prompt", (text or "",), (text or prompter.decode(tokens),)
    )
    if request.echo:
        free = replace(free, echo=text if text and tokens == whole else prompter.decode(tokens))
    return Composition(content, healing).apply(free)


def _truncated(
    prompt: tuple[int, ...], request: GenerationRequest, pipeline: Pipeline, at_least: int = 1
) -> tuple[int, ...]:
    if (kept := request.truncate_prompt_tokens) is None:
        return prompt
    return prompt[-max(_prompt_room(request, pipeline) if kept == UNLIMITED else kept, at_least) :]


def _prompt_room(request: GenerationRequest, pipeline: Pipeline) -> int:
    """What the budget and an end token leave of the context, and at least half of it."""
    context, budget = pipeline.engine.model.context_length, _max_tokens(request, pipeline)
    if budget is None or budget >= context:  # the caller has named no length that could be kept
        budget = min(pipeline.settings.default_max_tokens, context // 8)
    return max(context - budget - 1, context // 2)


def _max_tokens(request: GenerationRequest, pipeline: Pipeline) -> int | None:
    _, asked = request.budget()
    return pipeline.engine.model.context_length if asked == UNLIMITED else asked


def _heals(request: GenerationRequest, pipeline: Pipeline) -> bool:
    if request.token_healing is not None:
        return request.token_healing
    # Whoever reads logprobs wants those of the token after the prompt, as it was given.
    return pipeline.settings.token_healing and request.alternatives() is None


def _free(
    request: GenerationRequest,
    pipeline: Pipeline,
    prompt: tuple[int, ...],
    param: str,
    passages: tuple[str, ...],
    given: tuple[str, ...],
) -> Generation:
    """A `Composition` adds the constraint."""
    scheduling = scheduling_of(request, pipeline.settings)
    budget_param, max_tokens = request.budget()[0], _max_tokens(request, pipeline)
    if max_tokens is not None and request.min_tokens > max_tokens:
        raise RequestError(f"min_tokens is above {budget_param}.", param="min_tokens")
    return Generation(
        prompt=prompt,
        sampling=_sampling(request, pipeline.engine.model),
        n=request.n,
        max_tokens=max_tokens,
        min_tokens=request.min_tokens,
        ignore_eos=request.ignore_eos,
        stop=tuple(request.stop),
        keep_stop=request.include_stop_str_in_output,
        stop_tokens=tuple(request.stop_token_ids),
        on_length=request.on_length,
        on_conflict=request.on_conflict,
        confidence=request.confidence,
        jump=request.jump_forward,
        params=Params(prompt=param, max_tokens=budget_param),
        trace=request.trace,
        stream=request.stream,
        streams_values=request.stream and request.stream_options.include_values,
        prewarms=request.prompt_cache_options.prewarm,
        scheduling=scheduling,
        passages=passages,
        input=given,
    )


def scheduling_of(request: ModelFields, settings: Settings) -> Scheduling:
    """Beside adapters, the base model's answer to a misspelt name would be quietly wrong."""
    asked, is_strict = request.model, settings.strict_model_name or settings.lora_modules
    if is_strict and asked is not None and asked not in settings.model_names:
        raise UnknownModelError(asked, settings.model_names)
    adapter = asked if asked in settings.lora_modules else None
    return Scheduling(request.priority, request.cache_salt or None, adapter)


def _sampling(request: GenerationRequest, model: ModelInfo) -> Sampling:
    names = {each.name for each in fields(Sampling)} - {"logit_bias"}
    given = request.model_dump(include=names, exclude_none=True)
    if request.top_p == 0:  # only the likeliest token is left, and vLLM refuses the value
        given |= {"top_p": 1, "temperature": 0}
    given["logprobs"] = request.alternatives()
    given["logit_bias"] = token_biases(request.logit_bias or {}, model.vocabulary)
    return replace(model.sampling, **given)
