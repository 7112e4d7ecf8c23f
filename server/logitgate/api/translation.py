"""Makes generations of parsed requests, for the model and the settings at hand."""

from dataclasses import fields, replace

from logitgate.api.requests.completions import CompletionRequest
from logitgate.api.requests.conversation import ConversationRequest
from logitgate.api.requests.generation import MAX_CHOICES, GenerationRequest
from logitgate.api.requests.logit_bias import token_biases
from logitgate.api.requests.tools import tool_use
from logitgate.composing.composition import Composition
from logitgate.composing.healing import heal
from logitgate.engine.base import ModelInfo
from logitgate.errors import RequestError, UnknownModelError
from logitgate.generation import Generation, Params, Sampling
from logitgate.pipeline import Pipeline
from logitgate.prompts.conversation import Conversation


def converse(request: ConversationRequest, pipeline: Pipeline, param: str) -> Generation:
    """Raises RequestError. Blocks."""
    settings, vocabulary = pipeline.settings, pipeline.engine.model.vocabulary
    turns = request.turns()
    content = request.content(settings.json_style, pipeline.named_constraints)
    style = request.style(settings.json_style)._replace(layout="spaced")  # as models write calls
    continues = request.continues(turns, content)
    conversation = Conversation(
        turns=turns[:-1] if continues else turns,
        content=content,
        tools=tool_use(request.tools, request.tool_choice, request.parallel_tool_calls, style),
        thinking=request.thinking_budget(),
        prefill=turns[-1].content if continues else None,
        variables=request.chat_template_kwargs,
        show_schema=settings.show_schema if request.show_schema is None else request.show_schema,
        verbosity=request.asked_verbosity(),
        heals=_heals(request, pipeline),
    )
    try:
        prompt, composition = conversation.compose(pipeline.prompter, vocabulary, settings)
    except RequestError as error:
        error.param = param if error.param == "messages" else error.param
        raise
    return composition.apply(_free(request, pipeline, prompt, param))


def complete(request: CompletionRequest, pipeline: Pipeline) -> list[Generation]:
    """Raises RequestError. Blocks."""
    if len(request.prompt) * request.n > MAX_CHOICES:
        raise RequestError(f"The number of prompts times n is above {MAX_CHOICES}.", param="prompt")
    content = request.content(pipeline.settings.json_style, pipeline.named_constraints)
    generations = []
    for prompt in request.prompt:
        tokens = pipeline.prompter.text(prompt) if isinstance(prompt, str) else tuple(prompt)
        healing = None
        if isinstance(prompt, str) and _heals(request, pipeline):
            healing = heal(tokens, prompt, pipeline.engine.model.vocabulary)
        free = _free(request, pipeline, tokens, "prompt")
        generations.append(Composition(content, healing).apply(free))
    return generations


def _heals(request: GenerationRequest, pipeline: Pipeline) -> bool:
    if request.token_healing is not None:
        return request.token_healing
    # Whoever reads logprobs wants those of the token after the prompt, as it was given.
    return pipeline.settings.token_healing and request.alternatives() is None


def _free(
    request: GenerationRequest, pipeline: Pipeline, prompt: tuple[int, ...], param: str
) -> Generation:
    """A `Composition` adds the constraint."""
    settings = pipeline.settings
    if settings.strict_model_name and request.model not in (None, settings.model_name):
        raise UnknownModelError(str(request.model), settings.model_name)
    budget_param, max_tokens = request.budget()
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
        on_length=request.on_length,
        on_conflict=request.on_conflict,
        confidence=request.confidence,
        jump=request.jump_forward,
        params=Params(prompt=param, max_tokens=budget_param),
        trace=request.trace,
        stream=request.stream,
    )


def _sampling(request: GenerationRequest, model: ModelInfo) -> Sampling:
    names = {field.name for field in fields(Sampling)} - {"logit_bias"}
    given = request.model_dump(include=names, exclude_none=True)
    given["logprobs"] = request.alternatives()
    given["logit_bias"] = token_biases(request.logit_bias or {}, model.vocabulary)
    return replace(model.sampling, **given)
