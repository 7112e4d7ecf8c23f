"""What each named part of a composed answer is for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from logitgate_grammar import Arguments, JsonSchema, LarkGrammar, Named, Source

Role = Literal["content", "reasoning", "call", "arguments", "syntax"]
"""`call` is the text that names a tool, and `syntax` is all else that surrounds the arguments."""


@dataclass(frozen=True)
class Part:
    role: Role
    label: str | None = None
    """The name of its tool or slot."""
    json: JsonSchema | None = None
    """What output validation holds it to."""
    syntax: Arguments | None = None
    """If the model writes that JSON in another one."""
    grammar: LarkGrammar | None = None
    """If its text has JSON within it."""
    is_free: bool = False
    """Whether it is an unconstrained answer, which the budget ends and does not close."""
    is_custom: bool = False
    """Whether it belongs to a custom tool. JSON there is a string that holds the input."""
    max_tokens: int | None = None
    share: float | None = None
    """The most that it may take of the tokens that the shortest answer leaves over."""
    least_tokens: int = 0
    """With a smaller limit than this, the answer is better off without the part."""

    def limit(self, spare: int) -> int | None:
        shared = None if self.share is None else max(int(self.share * spare), 1)
        return min((limit for limit in (self.max_tokens, shared) if limit), default=None)


@dataclass(frozen=True)
class Parts:
    """Text in no part, such as a tag or a healed token, is left out of the reply."""

    kind: str
    by_name: dict[str, Part] = field(default_factory=dict)
    given: list[tuple[str, Source]] = field(default_factory=list)
    """The caller's own constraints, each after the name of its field."""
    healed_text: str = ""
    healed_tokens: int = 0
    without_calls: Source | None = None
    """The answer where the model calls no tool. The budget must leave it that choice."""
    unused: tuple[tuple[str, Source], ...] = ()
    """Constraints that were given, and that no part is held to."""
    dispensable: Mapping[str, str] = field(default_factory=dict)
    """The fields among `given` that the request can do without, each with its tool's name."""

    def add(self, source: Source, part: Part, key: object = "") -> Named:
        """`key` tells apart those that have the same role and label."""
        name = f"{part.role}:{part.label or ''}{key}"
        self.by_name[name] = replace(part, grammar=with_inline_json(source))
        return Named(source, name)

    @property
    def of_calls(self) -> tuple[str, ...]:
        roles = ("call", "arguments", "syntax")
        return tuple(name for name, part in self.by_name.items() if part.role in roles)

    def is_cramped(self, spare: int) -> bool:
        parts = (part for part in self.by_name.values() if part.least_tokens)
        return any((part.limit(spare) or 0) < part.least_tokens for part in parts)

    def limits(self, spare: int) -> dict[str, int]:
        limits = {name: part.limit(spare) for name, part in self.by_name.items()}
        return {name: limit for name, limit in limits.items() if limit}


def kind_of(source: Source | None) -> str:
    return "none" if source is None else type(source).__name__.lower()


def as_json(source: Source | None) -> JsonSchema | None:
    return source if isinstance(source, JsonSchema) else None


def with_inline_json(source: Source | None) -> LarkGrammar | None:
    return source if isinstance(source, LarkGrammar) and "%json" in source.text else None
