"""Settings, from flags, then LOGITGATE_* variables, then YAML profiles, in that precedence."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from logitgate.answer_settings import AnswerSettings
from logitgate.errors import StartupError


class Settings(AnswerSettings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LOGITGATE_", frozen=True, extra="forbid")

    model: str = Field(description="Hugging Face name or folder of the model")
    served_model_name: str | None = Field(None, description="the model's name in the API")
    host: str = Field("127.0.0.1", description="address to listen on")
    port: int = Field(8000, ge=0, le=65535, description="port to listen on")
    constraint_cache_mib: int = Field(256, ge=1, description="room for compiled constraints")
    validation_timeout: float = Field(5, gt=0, description="seconds to validate a JSON answer")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "warning", description="debug, info, warning or error; info shows vLLM's log"
    )
    engine: dict[str, Any] = Field(default_factory=dict, description="vLLM engine arguments")

    @property
    def model_name(self) -> str:
        return self.served_model_name or self.model

    @property
    def engine_flags(self) -> list[str]:
        """`engine` as vLLM's command line."""
        return [word for name, value in self.engine.items() for word in _flag(name, value)]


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
