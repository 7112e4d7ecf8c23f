"""Settings, from flags, then LOGITGATE_* variables, then YAML profiles, in that precedence."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from logitgate.core.generation import JsonStyle, OnConflict, OnLength
from logitgate.core.logs import LogFormat
from logitgate.errors import StartupError
from logitgate_grammar.sources import JsonLayout, KeyOrder

_PREFIX = "LOGITGATE_"
MAX_VALUES = 500_000
"""Python's JSON parser holds every thread up, for about 0.1 s with this many."""

ToolFormat = Literal[
    "auto", "deepseek-v3", "deepseek-v3.1", "deepseek-v3.2", "deepseek-v4", "gemma4", "generic",
    "glm", "glm-4.7", "gpt-oss", "granite", "hermes", "kimi", "llama3", "mistral", "mistral-args",
    "qwen-xml",
]  # fmt: skip
ReasoningFormat = Literal["auto", "gemma4", "gpt-oss", "granite", "mistral", "none", "think"]


def _split(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _host(text: str) -> str:
    if not re.fullmatch(r"((\*\.)?[\w-]+(\.[\w-]+)*|\[[\da-f:]+\])(:\d{1,5})?", text, re.A | re.I):
        raise ValueError(f"write HOST, HOST:PORT or *.DOMAIN, not {text!r}")
    return text


def _words(value: Any) -> Any:
    """A flag's several values may have commas, too."""
    return _split(" ".join(map(str, value)) if isinstance(value, list) else value)


_Host = Annotated[str, AfterValidator(_host)]


def _by_name(value: Any) -> Any:
    """Takes vLLM's `NAME=PATH` and `{"name": ..., "path": ...}`, or a profile's mapping."""
    if not isinstance(entries := _split(value), list | tuple):
        return value
    pairs = [_name_and_path(str(entry)) for entry in entries]
    if len(dict(pairs)) < len(pairs):
        raise ValueError("two adapters have the same name")
    return dict(pairs)


def _name_and_path(entry: str) -> tuple[str, str]:
    name, _, path = entry.partition("=")
    if entry.startswith("{"):
        name, path = map(json.loads(entry).get, ("name", "path"))
    if not (name and path):
        raise ValueError(f"write NAME=PATH, not {entry!r}")
    return name, path


class Limits(BaseModel):
    """The limits on what a request may bring."""

    max_header_bytes: int = Field(64 << 10, ge=1024, description="largest URL and headers together")
    max_body_bytes: int | None = Field(
        None, ge=1, description="largest request body (default: 8 MiB, and room for images)"
    )
    max_body_values: int | None = Field(
        None, ge=1, description="most JSON values in a body (default: 500,000, and the context)"
    )
    max_messages: int = Field(32_768, ge=1, description="most messages or items in a conversation")
    max_prompt_chars: int | None = Field(
        None, ge=1, description="longest prompt (default: 32 for each token of the context)"
    )
    max_schema_bytes: int = Field(2 << 20, ge=1, description="largest JSON Schema")
    max_schema_depth: int = Field(128, ge=1, le=128, description="deepest nesting of subschemas")
    max_members: int = Field(
        10_000, ge=1, description="most properties of an object, or values of an enum or a choice"
    )
    max_grammar_chars: int = Field(
        1 << 20, ge=1, description="longest grammar, or text of SQL tables"
    )
    max_pattern_chars: int = Field(1 << 16, ge=1, description="longest regular expression")
    max_images: int = Field(32, ge=0, description="most images in a request")
    max_image_bytes: int = Field(32 << 20, ge=1, description="most bytes in a request's images")
    max_image_pixels: int = Field(80_000_000, ge=1, description="most pixels in a request's images")
    image_fetch_timeout: float = Field(10, gt=0, description="seconds to fetch a request's images")
    max_decision_options: int = Field(
        10_000, ge=2, description="most options in all questions of a decision"
    )
    max_decision_tokens: int = Field(
        32_000_000, ge=1, description="most tokens of a decision's options times those of a prompt"
    )
    max_compile_seconds: float = Field(10, gt=0, description="processor time for one compile")
    max_compile_mib: int = Field(1024, ge=1, description="memory for one compile")
    max_open_answers: int = Field(1024, ge=1, description="running and queued answers before a 429")
    client_timeout: float = Field(
        60, gt=0, description="seconds for headers or a body to arrive, or for a client to read on"
    )

    def body_limit(self, takes_images: bool) -> int:
        in_base64 = self.max_image_bytes * 7 // 5  # with a line break after every 76 digits
        return self.max_body_bytes or (8 << 20) + (in_base64 if takes_images else 0)

    def value_limit(self, context_length: int) -> int:
        """With room for a prompt of token ids."""
        return self.max_body_values or MAX_VALUES + context_length

    def prompt_limit(self, context_length: int) -> int:
        """Prose has about four characters for each token."""
        return self.max_prompt_chars or 32 * context_length


class AnswerSettings(BaseModel):
    """The settings that shape prompts and answers."""

    chat_template: Path | None = Field(None, description="Jinja file to use as the chat template")
    default_max_tokens: int = Field(1024, ge=1, description="budget of a request that gives none")
    on_length: OnLength = Field("close", description="at the budget: close, accept or truncate")
    on_conflict: OnConflict = Field(
        "resolve", description="at an overruled value: resolve, force or error"
    )
    json_layout: JsonLayout = Field("spaced", description="spaced, compact, indented or flexible")
    key_order: KeyOrder = Field(
        "optional", description="keys that may move: schema, optional or any"
    )
    extra_keys: bool = Field(False, description="write undeclared keys where a schema is silent")
    show_schema: bool = Field(True, description="tell a chat's model of its constraint")
    show_options: bool | None = Field(
        None, description="list a decision's options (default: ask both with and without)"
    )
    prior_correction: float = Field(
        0.75, ge=0, le=1, description="share of the model's prior that a decision divides out"
    )
    jump_forward: bool = Field(True, description="emit forced tokens without a decode step")
    token_healing: bool = Field(True, description="regenerate a prompt's last, partial token")
    tool_format: ToolFormat = Field("auto", description="how the model writes a call")
    reasoning_format: ReasoningFormat = Field(
        "auto", description="how the model marks its thinking"
    )
    constraints: Path | None = Field(None, description="folder of your own named constraints")
    strict_model_name: bool = Field(False, description="refuse requests that name another model")

    @property
    def json_style(self) -> JsonStyle:
        return JsonStyle(self.json_layout, self.key_order, self.extra_keys)


class Listening(BaseModel):
    """These go to uvicorn, under its own names."""

    root_path: Annotated[str, AfterValidator(lambda path: path.rstrip("/"))] = Field(
        "",
        pattern="^(/[!-~]*)?$",
        description="path that a proxy strips from each URL, such as /llm",
    )
    ssl_certfile: Path | None = Field(None, description="certificate chain, to serve HTTPS")
    ssl_keyfile: Path | None = Field(None, description="its private key, if that is another file")
    ssl_keyfile_password: SecretStr | None = Field(None, description="that key's password")
    ssl_ca_certs: str | None = Field(None, description="file of the authorities that sign clients")
    ssl_cert_reqs: int = Field(
        0, ge=0, le=2, description="a client's certificate is 0: unused, 1: optional, 2: required"
    )


class Settings(Limits, AnswerSettings, Listening, BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, frozen=True, extra="forbid")

    model: str = Field(description="Hugging Face name or folder of the model")
    served_model_name: str | None = Field(None, description="the model's name in the API")
    lora_modules: Annotated[dict[str, str], NoDecode, BeforeValidator(_by_name)] = Field(
        {}, description="LoRA adapters, each as NAME=PATH, which a request picks by `model`"
    )
    host: str = Field("127.0.0.1", description="address to listen on")
    port: int = Field(8000, ge=0, le=65535, description="port to listen on")
    api_server_count: int | None = Field(
        None, ge=1, le=64, description="front ends (default: up to 4 on a GPU host)"
    )
    api_keys: Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(_split)] = Field(
        (), description="keys, separated by commas, of which a request needs one"
    )
    api_key_file: Path | None = Field(
        None, description="file with more keys, as lines of KEY or NAME: KEY"
    )
    share_prefix_cache: bool = Field(
        False, description="let API keys share the prefix cache, and so guess each other's prompts"
    )
    public_metrics: bool = Field(False, description="serve /metrics without an API key")
    cors_origins: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)] = Field(
        (), description="origins, separated by commas, whose pages may call the API; * for all"
    )
    allowed_media_domains: Annotated[tuple[_Host, ...], NoDecode, BeforeValidator(_words)] = Field(
        (), description="hosts to fetch images from, each as HOST, HOST:PORT or *.DOMAIN"
    )
    drain_seconds: float = Field(30, ge=0, description="time for open requests after SIGTERM")
    stall_seconds: float = Field(60, gt=0, description="time without progress before /health fails")
    max_schema_names: int = Field(200, ge=0, description="schema names with metrics of their own")
    constraint_cache_mib: int = Field(512, ge=1, description="room for all that constraints hold")
    drafts: bool | None = Field(
        None, description="guess tokens from the prompt and verify them; unset: where that works"
    )
    validation_timeout: float = Field(5, gt=0, description="seconds to validate a JSON answer")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "warning", description="debug, info, warning or error; info shows vLLM's log"
    )
    log_format: LogFormat = Field("text", description="text or json")
    access_log: bool = Field(True, description="log a line for each request")
    engine: dict[str, Any] = Field(default_factory=dict, description="vLLM engine arguments")

    @property
    def model_name(self) -> str:
        return self.served_model_name or self.model

    @property
    def model_names(self) -> tuple[str, ...]:
        """The base model's, and then its adapters'."""
        return self.model_name, *self.lora_modules

    @property
    def is_quiet(self) -> bool:
        """Whether the libraries' warnings and progress bars are left out of the log."""
        return self.log_level in ("warning", "error")

    @property
    def engine_flags(self) -> list[str]:
        """`engine` as vLLM's command line."""
        return as_flags(self.engine)

    def read_api_keys(self) -> dict[str, str]:
        """Each with the name that its usage is counted under. Empty if the server is open."""
        named = [("", key.get_secret_value()) for key in self.api_keys]
        named += _read_key_file(self.api_key_file) if self.api_key_file else []
        if not all(key for _, key in named):
            raise StartupError("an API key is empty")
        return {key: name or f"key-{place}" for place, (name, key) in enumerate(named, 1)}


def load_settings(*profiles: str, flags: Mapping[str, Any]) -> Settings:
    """Each profile, a bundled name or a path, overrides those before it."""
    layers = [*map(_read_profile, profiles), EnvSettingsSource(Settings)(), flags]
    values = {name: value for layer in layers for name, value in layer.items()}
    values["engine"] = {
        name.replace("_", "-"): value
        for layer in layers
        for name, value in (layer.get("engine") or {}).items()
    }
    try:
        return Settings(**values)
    except ValidationError as error:
        faults = (f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
        raise StartupError(f"bad settings: {'; '.join(faults)}") from error


def unknown_variables() -> list[str]:
    """Raises StartupError for one that was meant to set a key, since the server would be open."""
    known = {f"{_PREFIX}{name.upper()}" for name in (*Settings.model_fields, "config")}
    unknown = sorted(name for name in os.environ if name.startswith(_PREFIX) and name not in known)
    if misspelt := [name for name in unknown if "KEY" in name]:
        raise StartupError(f"{misspelt[0]} is no setting; the keys go in {_PREFIX}API_KEYS")
    return unknown


def configs_folder() -> Path:
    """A wheel carries `configs/` inside the package; a checkout has it at the top."""
    package = Path(__file__).parent
    bundled = package / "configs"
    return bundled if bundled.is_dir() else package.parents[1] / "configs"


def _read_profile(name: str) -> dict[str, Any]:
    bundled = configs_folder() / f"{name}.yaml"
    path = bundled if bundled.is_file() else Path(name)
    try:
        profile = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise StartupError(f"cannot read the profile {name}: {error}") from error
    if not isinstance(profile, dict) or not isinstance(profile.get("engine") or {}, dict):
        raise StartupError(f"the profile {name} and its `engine` must be mappings")
    return profile


def _read_key_file(path: Path) -> list[tuple[str, str]]:
    try:
        lines = map(str.strip, path.read_text("utf-8-sig").splitlines())
    except (OSError, ValueError) as error:
        raise StartupError(f"cannot read the API key file {path}: {error}") from error
    if entries := [line for line in lines if line and not line.startswith("#")]:
        return [re.findall(r"^(?:([\w.-]+):(?:\s+|$))?(.*)", entry)[0] for entry in entries]
    raise StartupError(f"the API key file {path} holds no key")


def as_flags(arguments: Mapping[str, Any]) -> list[str]:
    return [word for name, value in arguments.items() for word in _flag(name, value)]


def _flag(name: str, value: Any) -> list[str]:
    match value:
        case None:
            return []
        case bool():
            return [f"--{name}" if value else f"--no-{name}"]
        case list():
            return [f"--{name}", *map(str, value)]
        case dict():
            return [f"--{name}={json.dumps(value)}"]
        case _:
            return [f"--{name}={value}"]
