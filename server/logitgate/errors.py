"""Every error that is raised on purpose. `api/errors.py` maps the server's to HTTP.

LogitgateError
    StartupError            the server cannot run as configured
    RequestError            the caller can mend the request
        UnknownModelError
        ApiKeyError
        HeadersTooLargeError
        BodyTooLargeError
        PromptTooLongError
        SlowClientError
        ImageError
    OverruledError          the model wanted a value that the constraint forbids
    BusyError               the same request may succeed later
    ShuttingDownError
    CompileInterruptedError a worker was killed
    EngineError             the engine failed this request
        EngineDownError
        EngineStalledError
    InvalidAnswerError      output validation stopped an answer
    ReplyError              to a caller: the server refused or failed one request
    UnreachableError        or it takes none
    SomeFailedError         or some prompts of a list have no answer
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self


class LogitgateError(Exception):
    code: str | None = None
    param: str | None = None


class StartupError(LogitgateError):
    pass


class RequestError(LogitgateError):
    def __init__(self, message: str, *, param: str | None, code: str = "invalid_value") -> None:
        super().__init__(message)
        self.param = param
        self.code = code


class UnknownModelError(RequestError):
    def __init__(self, asked: str, served: Sequence[str]) -> None:
        listed = ", ".join(map(repr, served))
        message = f"The model {asked!r:.200} is not served here. This server has {listed}."
        super().__init__(message, param="model", code="model_not_found")


class ApiKeyError(RequestError):
    def __init__(self) -> None:
        message = "The API key is missing or wrong. Send `Authorization: Bearer KEY` or x-api-key."
        super().__init__(message, param=None, code="invalid_api_key")


class HeadersTooLargeError(RequestError):
    def __init__(self, limit: int) -> None:
        message = f"The URL and headers are above the limit of {limit:,} bytes (max_header_bytes)."
        super().__init__(message, param=None, code="headers_too_large")


class BodyTooLargeError(RequestError):
    def __init__(self, limit: int, unit: str = "bytes") -> None:
        message = f"The body is above the limit of {limit:,} {unit} (max_body_{unit})."
        super().__init__(message, param=None, code="body_too_large")


class PromptTooLongError(RequestError):
    def __init__(self, param: str, length: int, limit: int) -> None:
        super().__init__(
            f"{param} has {length:,} characters, above the limit of {limit:,} (max_prompt_chars). "
            "Shorten it to fit the model's maximum context length.",
            param=param,
            code="context_length_exceeded",
        )


class SlowClientError(RequestError):
    def __init__(self, message: str) -> None:
        super().__init__(message, param=None, code="slow_client")

    @classmethod
    def of(cls, part: str, seconds: float) -> Self:
        return cls(f"The {part} did not arrive within {seconds:g} seconds (client_timeout).")


class ImageError(RequestError):
    def __init__(self, param: str, predicate: str, code: str = "invalid_image") -> None:
        super().__init__(f"{param} {predicate}", param=param, code=code)


class OverruledError(LogitgateError):
    code = "overruled"

    def __init__(self, message: str, overruled: dict[str, object]) -> None:
        super().__init__(message)
        self.overruled = overruled


class BusyError(LogitgateError):
    code = "server_busy"

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """In seconds."""


class ShuttingDownError(LogitgateError):
    code = "shutting_down"

    def __init__(self) -> None:
        super().__init__("The server is shutting down. Send the request again.")


class CompileInterruptedError(LogitgateError):
    """No fault of the constraint's, so the same request may succeed later."""

    code = "compile_interrupted"

    def __init__(self) -> None:
        super().__init__(
            "The process that compiles constraints was killed, perhaps because the server's "
            "machine is short of memory. Send the request again."
        )


class EngineError(LogitgateError):
    code = "engine_error"


class EngineDownError(EngineError):
    code = "engine_down"

    def __init__(self) -> None:
        super().__init__("The engine has stopped. The server's log says why.")


class EngineStalledError(EngineError):
    code = "engine_stalled"

    def __init__(self, seconds: float) -> None:
        super().__init__(f"The engine has made no progress for {seconds:.0f} s (stall_seconds).")


class InvalidAnswerError(LogitgateError):
    code = "invalid_answer"


class ReplyError(LogitgateError):
    def __init__(
        self, message: str, status: int = 500, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param

    @property
    def is_about_one_prompt(self) -> bool:
        """If not, the same request with any other prompt would get it too."""
        in_prompt = (self.param or "").startswith(("messages", "prompt", "input"))
        is_refused = self.status == 400 and (in_prompt or self.code == "quote_not_found")
        return is_refused or self.status in (408, 413, 422) or self.status >= 500


class UnreachableError(LogitgateError):
    pass


class SomeFailedError(LogitgateError):
    def __init__(self, results: list[Any], failures: Mapping[int, Exception]) -> None:
        place, first = next(iter(failures.items()))
        super().__init__(
            f"{len(failures)} of {len(results)} prompts failed, and this error's `results` has "
            f"the others' answers. The first was prompt {place}: {first}"
        )
        self.results = results
        """With None for each that failed."""
        self.failures = failures
        """By the prompt's index."""


class AnswerWarning(UserWarning):
    """A bare answer is valid, but there is more to know of it."""
