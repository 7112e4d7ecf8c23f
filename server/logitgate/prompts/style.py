"""What is known of a chat template: what it can show, and in which formats its model writes."""

from dataclasses import dataclass
from typing import Literal

from logitgate.prompts.families.formats import CallFormat, ThoughtFormat
from logitgate.prompts.families.registry import GENERIC_CALLS, GENERIC_THOUGHTS

DROPS_TEXT = "The model's chat template drops the user's text."


@dataclass(frozen=True)
class TemplateCaps:
    """Templates refuse, or silently drop, what they were not written for."""

    lists_content: bool = False
    """Whether it needs even plain text as a list of parts."""
    takes_system: bool = True
    takes_later_system: bool = True
    takes_repeated_roles: bool = True
    takes_greeting: bool = True
    """Whether the assistant may speak before the user has."""
    teaches_by_default: bool = False
    """Whether its own system message explains a format, so that ours must not replace it."""
    needs_tool_list: bool = False
    """Whether it fails without one, where others take even an empty one for an offer of tools."""
    shows_tools: bool = False
    shows_schemas_whole: bool = True
    takes_calls: Literal["object", "text"] | None = None
    """The form in which it wants their arguments."""
    takes_broken_arguments: bool = True
    shows_call_ids: bool = True
    wants_null_beside_calls: bool = False
    """Whether it makes a turn of its own even of empty content."""
    text_before_calls: Literal["beside", "as_thought", "own_turn", "nowhere"] = "beside"
    takes_results: bool = False
    takes_user_after_result: bool = True
    takes_thought: Literal["reasoning_content", "thinking", "part"] = "reasoning_content"


@dataclass(frozen=True)
class ChatStyle:
    template: str
    caps: TemplateCaps
    calls: CallFormat = GENERIC_CALLS
    thoughts: ThoughtFormat = GENERIC_THOUGHTS
    thinks: Literal["by_default", "if_enabled", "if_forced", "never"] = "if_forced"
    """Any model can be forced to, by an effort or a count, unless the operator says never."""
    lacks_thinking_switch: bool = False
    """Whether the model thinks whatever its template is told."""
    round_trips: bool = False
    """Whether a call that is written into a prompt meets our constraint, and is read back."""
    warnings: tuple[str, ...] = ()
    fault: str | None = None
    """Why a plain question does not get through it."""

    @property
    def reasoning_format(self) -> str:
        return self.thoughts.name if self.thinks in ("by_default", "if_enabled") else "none"
