"""POST /tokenize and /detokenize, which read vLLM's bodies and llama.cpp's."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import AliasChoices, Discriminator, Field, RootModel, StrictInt, Tag

from logitgate.api.dependencies import ParsedRoute, PipelineDep
from logitgate.api.openai.requests.chat import ChatRequest
from logitgate.api.openai.requests.wire import Body
from logitgate.api.openai.translation import prompt_of
from logitgate.api.transport import ReplyModel
from logitgate.pipeline.pipeline import Pipeline
from logitgate.pipeline.planner import check_token_ids

router = APIRouter(route_class=ParsedRoute)


class TokenizeText(Body):
    NO_EFFECT = frozenset({"model", "return_token_strs", "with_pieces"})

    prompt: str = Field(validation_alias=AliasChoices("prompt", "content"))
    """The text to split into tokens. llama.cpp's name for it, `content`, works too."""
    add_special_tokens: bool = Field(
        True, validation_alias=AliasChoices("add_special_tokens", "add_special")
    )
    """Whether to add what the tokenizer puts around a prompt, such as BOS."""


def _kind(body: Any) -> str:
    return "a chat" if isinstance(body, dict) and "messages" in body else "a text"


class TokenizeRequest(RootModel[Any]):
    root: Annotated[
        Annotated[TokenizeText, Tag("a text")] | Annotated[ChatRequest, Tag("a chat")],
        Discriminator(_kind),
    ]


class Tokenized(ReplyModel):
    tokens: list[int]
    """The token ids, in order."""
    token_strs: list[str]
    """The text of each token, special ones included."""
    count: int
    """How many tokens there are."""
    max_model_len: int
    """The context's length: the most tokens of a prompt and its answer together."""


class DetokenizeRequest(Body):
    NO_EFFECT = frozenset({"model"})

    tokens: list[StrictInt]
    """The token ids to turn into text."""


class Detokenized(ReplyModel):
    prompt: str
    """The text that the tokens spell, special ones included."""
    content: str
    """The same as `prompt`, under llama.cpp's name."""


@router.post("/tokenize")
async def tokenize(request: TokenizeRequest, pipeline: PipelineDep) -> Tokenized:
    """Get the tokens of a text, or of the prompt that a chat request would have."""
    if isinstance(asked := request.root, TokenizeText):
        text = pipeline.prompter.text
        tokens = await asyncio.to_thread(text, asked.prompt, asked.add_special_tokens)
    else:
        tokens = await prompt_of(asked, pipeline)
    return await asyncio.to_thread(_tokenized, tokens, pipeline)


@router.post("/detokenize")
async def detokenize(request: DetokenizeRequest, pipeline: PipelineDep) -> Detokenized:
    """Get the text of token ids, special ones included."""
    check_token_ids(request.tokens, "tokens", pipeline.engine.model)
    text = await asyncio.to_thread(pipeline.prompter.decode, request.tokens)
    return Detokenized(prompt=text, content=text)


def _tokenized(tokens: tuple[int, ...], pipeline: Pipeline) -> Tokenized:
    prompter, model = pipeline.prompter, pipeline.engine.model
    texts = [model.vocabulary.decode([token]) or prompter.decode([token]) for token in tokens]
    return Tokenized(
        tokens=list(tokens), token_strs=texts, count=len(tokens), max_model_len=model.context_length
    )
