"""Says in one line that a model's or an adapter's files are missing, before a slow start."""

import argparse
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    GatedRepoError,
    HFValidationError,
    LocalEntryNotFoundError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from logitgate.errors import StartupError
from logitgate.prompts.probing.chat_style import read_chat_template
from logitgate.settings import Settings

_CONFIGS = ("config.json", "params.json")
_TOKENIZERS = ("tokenizer.json",)
_ADAPTER_FILES = (("adapter_config.json",), ("adapter_model.safetensors", "adapter_model.bin"))
_RELOCATING_FLAGS = ("--config-format", "--hf-config-path")
_RELOCATING_VARIABLES = ("VLLM_MODEL_REDIRECT_PATH", "VLLM_USE_MODELSCOPE")
_REASONS = {
    NotADirectoryError: "there is no such folder",
    HFValidationError: "there is no such folder",
    GatedRepoError: "it is gated. Ask for access on its Hugging Face page, and set HF_TOKEN",
    RepositoryNotFoundError: (
        "no folder and no model on Hugging Face has that name. A private one needs HF_TOKEN"
    ),
    RevisionNotFoundError: "it has no such revision",
    LocalEntryNotFoundError: (
        "there is no such folder or cached model, and Hugging Face did not give it"
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--revision", help="the model's branch, tag or commit")
    parser.add_argument("--hf-token", nargs="?", help="for a gated model (default: HF_TOKEN)")
    parser.add_argument(
        "--trust-remote-code",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="let the model's own code run, where it is needed",
    )


def use_token(token: str | None) -> None:
    """Every library that downloads reads the variable, in child processes too."""
    if token:
        os.environ["HF_TOKEN"] = token


def _dashed(word: str) -> str:
    name, equals, value = word.partition("=")
    return f"{name.replace('_', '-')}{equals}{value}" if word.startswith("--") else word


def check_files(settings: Settings, engine_flags: Sequence[str]) -> tuple[str, str | None, bool]:
    """Raises StartupError. It also puts `--hf-token` to use, for this and all later downloads.

    A model that vLLM would look for in some other place is left to it. Gives the tokenizer's name
    and revision, as vLLM picks them, and whether its code may run.
    """
    words = list(map(_dashed, [*settings.engine_flags, *engine_flags]))
    parser = argparse.ArgumentParser("logitgate", add_help=False)
    add_arguments(parser)
    parser.add_argument("--tokenizer")
    parser.add_argument("--tokenizer-revision")
    flags, model = parser.parse_known_args(words)[0], settings.model
    tokenizer = flags.tokenizer or model, flags.tokenizer_revision or flags.revision
    use_token(flags.hf_token)
    read_chat_template(settings)
    if not any(map(os.environ.get, _RELOCATING_VARIABLES)):
        is_relocated = any(word.startswith(_RELOCATING_FLAGS) for word in words)
        if not (is_relocated or ":" in model or Path(model).is_file()):
            _require("the model", model, _CONFIGS, flags.revision)
            check_tokenizer(*tokenizer)
        for name, path in settings.lora_modules.items():
            for files in _ADAPTER_FILES:
                _require(f"the adapter {name} from", path, files)
    return *tokenizer, flags.trust_remote_code


def check_tokenizer(model: str, revision: str | None = None) -> None:
    """Raises StartupError."""
    _require("the model", model, _TOKENIZERS, revision)


def _require(what: str, name: str, one_of: Sequence[str], revision: str | None = None) -> None:
    try:
        if _holds(name, one_of, revision):
            return
        reason = f"it has no {one_of[0]}"
    except (OSError, HFValidationError) as error:
        reasons = (text for kind, text in _REASONS.items() if isinstance(error, kind))
        reason = next(reasons, " ".join(str(error).split()))
    raise StartupError(f"cannot load {what} {name}: {reason}")


def _holds(name: str, one_of: Sequence[str], revision: str | None) -> bool:
    if (folder := Path(name).expanduser()).is_dir():
        return any((folder / file).is_file() for file in one_of)
    if name.startswith((".", "/", "~")):
        raise NotADirectoryError
    cached = (try_to_load_from_cache(name, file, revision=revision) for file in one_of)
    if any(isinstance(path, str) for path in cached):
        return True
    for file in one_of:
        with suppress(RemoteEntryNotFoundError):
            return bool(hf_hub_download(name, file, revision=revision))
    return False
