"""Free thinking before the answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from logitgate.core.parts import Part, Parts
from logitgate.prompts.families.formats import ThoughtFormat, spell
from logitgate.prompts.families.registry import GENERIC_THOUGHTS
from logitgate_grammar import Concatenation, FreeText, Repetition, Source

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
_SHARES = {"minimal": 0.1, "low": 0.25, "medium": 0.5, "high": 0.7, "xhigh": 0.8, "max": 0.9}
"""Of the tokens that the shortest answer leaves over. The rest is kept for the real one."""
_SHORTEST_THOUGHT = 4
"""In tokens. Some clients send an effort with every request, however short its budget."""


@dataclass(frozen=True)
class ThinkingBudget:
    effort: Effort | None = None
    tokens: int | None = None
    param: str = "reasoning_effort"
    is_optional: bool = False
    """Whether it only limits a model that thinks anyway."""

    @property
    def is_wanted(self) -> bool | None:
        """None leaves it to the model and its template."""
        if self.effort == "none" or self.tokens == 0:
            return False
        return True if (self.effort or self.tokens) and not self.is_optional else None

    @property
    def share(self) -> float:
        return _SHARES[self.effort or ("xhigh" if self.tokens else "medium")]


@dataclass(frozen=True)
class Thinking:
    budget: ThinkingBudget
    is_open: bool
    """Whether the prompt ends with the opening tag."""
    format: ThoughtFormat = GENERIC_THOUGHTS

    def source(self, parts: Parts, without: Sequence[str] = ()) -> Source:
        format_, markers = self.format, self.format.markers
        closing = [spell([format_.closing], markers), spell(format_.gaps, markers)]
        if self.budget.is_wanted is False:
            return Concatenation(closing)
        tokens, share = self.budget.tokens, self.budget.share
        least = min(_SHORTEST_THOUGHT, tokens or _SHORTEST_THOUGHT) if self.budget.effort else 0
        part = Part("reasoning", max_tokens=tokens, share=share, least_tokens=least)
        thought = parts.add(FreeText(without=[format_.closing, *without]), part)
        if self.is_open:
            return Concatenation([thought, *closing])
        block = Concatenation([spell(format_.openings, markers), thought, *closing])
        return block if self.budget.is_wanted else Repetition(block, 0, 1)

    @property
    def beginnings(self) -> tuple[str, ...]:
        """Of the thinking, and of the gap after it. Content must not begin like either."""
        gaps = ("\n" if gap.startswith("\n") else gap for gap in self.format.gaps if gap)
        return self.format.tag, *dict.fromkeys(gaps)


def thinking_after(
    prompt: str, budget: ThinkingBudget, format_: ThoughtFormat, by_default: bool
) -> Thinking | None:
    """Templates turn thinking on by opening the block, and off by closing an empty one."""
    ending = prompt.rstrip()
    if ending.endswith(format_.tag):
        return Thinking(budget, True, format_)
    thinks = by_default if budget.is_wanted is None else budget.is_wanted
    is_over = ending.endswith(format_.closing)
    return Thinking(budget, False, format_) if thinks and not is_over else None


def gap_after(prompt: str, format_: ThoughtFormat) -> Thinking | None:
    """Where a prompt ends with the closing tag, the model still writes the usual blanks."""
    if not (prompt.endswith(format_.closing) and any(format_.gaps)):
        return None
    only_gap = replace(format_, closing="", gaps=tuple(dict.fromkeys([*format_.gaps, ""])))
    return Thinking(ThinkingBudget("none"), True, only_gap)


def rest_of_empty_thought(prompt: str, format_: ThoughtFormat, would_think: bool) -> str:
    """What a prompt still needs, so that the model goes straight to its answer."""
    ending = prompt.rstrip()
    if ending.endswith(format_.tag):
        return format_.closing + format_.gaps[0]
    is_settled = ending.endswith(format_.closing) or format_.answer_opening or not would_think
    return "" if is_settled else format_.openings[0] + format_.closing + format_.gaps[0]
