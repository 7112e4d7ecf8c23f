"""All that is to be known of a model's chat template, and what the server makes of it."""

from dataclasses import dataclass
from functools import lru_cache

from logitgate.errors import RequestError, StartupError
from logitgate.prompts.probing.formats import with_calls, with_thoughts
from logitgate.prompts.probing.probe import QUESTION, Probe, probe_template
from logitgate.prompts.prompter import Prompter
from logitgate.prompts.style import DROPS_TEXT, ChatStyle
from logitgate.settings import AnswerSettings


def chat_style(prompter: Prompter, settings: AnswerSettings, with_tools: bool) -> ChatStyle:
    """Raises RequestError if the model has no template. The first call for each one blocks."""
    template = prompter.template(with_tools)
    return _judge(prompter, template, settings.tool_format, settings.reasoning_format)


@lru_cache(maxsize=16)
def _judge(prompter: Prompter, template: str, tool_format: str, reasoning_format: str) -> ChatStyle:
    probe = probe_template(prompter, template)
    style = ChatStyle(template, probe.caps, fault=_fault(probe))
    return with_thoughts(with_calls(style, probe, tool_format), probe, reasoning_format)


def _fault(probe: Probe) -> str | None:
    try:
        is_kept = QUESTION.content in probe.render([QUESTION])
    except RequestError as error:  # it may only want a variable that requests can give
        return str(error)
    return None if is_kept else DROPS_TEXT


@dataclass(frozen=True)
class TemplateReport:
    """A model that has no chat template has no formats."""

    tool_format: str | None = None
    reasoning_format: str | None = None
    tools_round_trip: bool = False
    warnings: tuple[str, ...] = ()


def read_chat_template(settings: AnswerSettings) -> str | None:
    """The one that replaces the model's own. Raises StartupError."""
    try:
        return settings.chat_template.read_text("utf-8-sig") if settings.chat_template else None
    except (OSError, ValueError) as error:
        raise StartupError(f"cannot read the chat template: {error}") from error


def load_prompter(
    settings: AnswerSettings, name: str, revision: str | None, trust_remote_code: bool
) -> Prompter:
    """Raises StartupError."""
    template = read_chat_template(settings)
    try:
        return Prompter.from_pretrained(
            name, revision=revision, chat_template=template, trust_remote_code=trust_remote_code
        )
    except Exception as error:  # `tokenizers` raises no narrower class for a damaged file
        reason = " ".join(str(error).split())
        raise StartupError(f"cannot load the tokenizer of {name}: {reason}") from error


def examine(prompter: Prompter, settings: AnswerSettings) -> TemplateReport:
    """Blocks. The styles are remembered for the requests that follow."""
    try:
        plain, with_tools = (chat_style(prompter, settings, tools) for tools in (False, True))
    except RequestError as error:
        return TemplateReport(warnings=(str(error),))
    # Where a model has a second template for tools, it is no fault that the first knows none.
    warnings = dict.fromkeys(filter(None, [plain.fault, with_tools.fault, *with_tools.warnings]))
    return TemplateReport(
        with_tools.calls.name, plain.reasoning_format, with_tools.round_trips, tuple(warnings)
    )
