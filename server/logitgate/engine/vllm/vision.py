"""Images through vLLM's multimodal processor, ahead of planning, which needs their tokens."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

from PIL.Image import Image
from vllm.inputs import mm_input, tokens_input
from vllm.multimodal.inputs import MultiModalKwargsItems

from logitgate.core.generation import PromptImage
from logitgate.engine.base import Job
from logitgate.errors import RequestError

_IMAGE = "image"


class _Features(NamedTuple):
    tensors: Any
    hash: str
    """Enters the prefix cache's keys, since all images of a size have the same tokens."""
    placeholder: Any


class VllmVision:
    def __init__(self, llm: Any, max_images: int) -> None:
        self.max_images = max_images
        self._renderer = llm.renderer
        self._most_embeddings = llm.input_processor.mm_encoder_cache_size

    @classmethod
    def of(cls, llm: Any) -> Self | None:
        """Takes an AsyncLLM. None for a text model."""
        processor = llm.renderer.mm_processor
        most = processor.info.allowed_mm_limits.get(_IMAGE) if processor else 0
        return cls(llm, most) if most else None

    def expand(
        self, prompt: tuple[int, ...], images: Sequence[Image]
    ) -> tuple[tuple[int, ...], tuple[PromptImage, ...]]:
        processed = self._process(prompt, images)
        columns = (
            processed[name][_IMAGE] for name in ("mm_kwargs", "mm_hashes", "mm_placeholders")
        )
        placed = tuple(self._placed(_Features(*row)) for row in zip(*columns, strict=True))
        return tuple(processed["prompt_token_ids"]), placed

    def _process(self, prompt: tuple[int, ...], images: Sequence[Image]) -> Any:
        raw = {"prompt_token_ids": list(prompt), "multi_modal_data": {_IMAGE: list(images)}}
        # The cache that this skips assumes that the engine gets whatever was processed, and
        # sends it only a hash the next time. Here a request may still be refused, or shortened.
        processing = self._renderer._mm_executor.submit(
            self._renderer.process_for_engine, raw, 0.0, skip_mm_cache=True
        )
        try:
            return processing.result()
        except ValueError as error:
            cause = str(error.__cause__ or error)
            reason = f"The model's processor refused the images: {cause:.300}"
            raise RequestError(reason, param="messages") from error
        except (AssertionError, RuntimeError) as error:
            if "prompt" not in str(error):  # vLLM has no error class for a missing placeholder
                raise
            reason = "The model's chat template has no place for one of the images."
            raise RequestError(reason, param="messages") from error

    def _placed(self, features: _Features) -> PromptImage:
        if (count := features.placeholder.get_num_embeds()) > self._most_embeddings:
            reason = (
                f"An image takes {count} tokens, and the model's encoder has room for "
                f"{self._most_embeddings}. Scale it down."
            )
            raise RequestError(reason, param="messages", code="limit_exceeded")
        return PromptImage(features.placeholder.offset, features.placeholder.length, features)


def engine_input(job: Job) -> Any:
    tokens, salt = list(job.prompt), job.scheduling.cache_salt
    if not job.images:
        return tokens_input(tokens, cache_salt=salt)
    places = [replace(image.features.placeholder, offset=image.start) for image in job.images]
    return mm_input(
        tokens,
        MultiModalKwargsItems({_IMAGE: [image.features.tensors for image in job.images]}),
        {_IMAGE: [image.features.hash for image in job.images]},
        {_IMAGE: places},
        cache_salt=salt,
    )
