"""How each family of models writes a tool call. The grammar and the parser both follow this."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from logitgate_grammar import Concatenation, JsonText, Marker, Source, Text


@dataclass(frozen=True)
class CallFormat:
    """A turn's calls are: an opening, then `head ARGUMENTS tail` for each, then `closing`."""

    head: str
    """NAME stands for the tool's."""
    tail: str
    triggers: tuple[str, ...]
    """Text that can only be the beginning of the calls."""
    openings: tuple[str, ...] = ("",)
    separator: str | None = ""
    """None if a turn holds one call at most."""
    closing: str = ""
    markers: tuple[str, ...] = ()
    """What is written as a special token, where the vocabulary has one."""
    follows_text: bool = True
    """Whether calls may come after some text, and not only in its place."""
    template_knows_it: bool = True
    result: str = "<tool_response>\n{}\n</tool_response>"
    """How a user's message carries a result, where the template has no place for one."""

    def head_of(self, name: str) -> str:
        return self.head.replace("NAME", name)

    def spell(self, text: str, beside_json: bool = False) -> Source:
        """`beside_json` says that a JSON answer could be written in this text's place."""
        any_marker = "|".join(map(re.escape, self.markers)) or "(?!)"
        plain = JsonText if beside_json and text.startswith("{") else Text
        pieces = filter(None, re.split(f"({any_marker})", text))
        return Concatenation([Marker(p) if p in self.markers else plain(p) for p in pieces])

    def write(self, calls: Sequence[tuple[str, str]]) -> str:
        """Calls, each a name and its arguments, as the model would have written them."""
        written = (self.head_of(name) + arguments + self.tail for name, arguments in calls)
        separator = "\n" if self.separator is None else self.separator
        return self.openings[0] + separator.join(written) + self.closing

    def instruction(self, tools: Sequence[object]) -> str:
        """For a chat template that does not show tools."""
        listed = (json.dumps(tool, ensure_ascii=False, separators=(",", ":")) for tool in tools)
        example = self.write([("NAME", "{...}")])
        return "\n".join(["You can call these tools:", *listed, "To call one, write:", example])


FORMATS = {
    "hermes": CallFormat(
        head='<tool_call>\n{"name": "NAME", "arguments": ',
        tail="}\n</tool_call>",
        triggers=("<tool_call>",),
        separator="\n",
        markers=("<tool_call>", "</tool_call>"),
    ),
    "llama3": CallFormat(
        head='{"name": "NAME", "parameters": ',
        tail="}",
        triggers=('{"name"', "<|python_tag|>"),
        openings=("", "<|python_tag|>"),
        separator=None,
        markers=("<|python_tag|>",),
        follows_text=False,
    ),
    "mistral": CallFormat(
        head='{"name": "NAME", "arguments": ',
        tail="}",
        triggers=("[TOOL_CALLS]",),
        openings=("[TOOL_CALLS][", "[TOOL_CALLS] ["),
        separator=", ",
        closing="]",
        markers=("[TOOL_CALLS]",),
    ),
    "mistral-args": CallFormat(
        head="[TOOL_CALLS]NAME[ARGS]",
        tail="",
        triggers=("[TOOL_CALLS]",),
        markers=("[TOOL_CALLS]", "[ARGS]"),
    ),
    # For models that know no tools. It is short, since its tokens count against the budget.
    # It has no separator, or a stray newline would start another call. They copy results in tags.
    "generic": CallFormat(
        head="<tool_call>NAME(",
        tail=")</tool_call>",
        triggers=("<tool_call>",),
        markers=("<tool_call>", "</tool_call>"),
        template_knows_it=False,
        result="The tool returned: {}",
    ),
}


@lru_cache(maxsize=16)
def call_format(setting: str, template: str) -> CallFormat:
    found = FORMATS[_detect(template) if setting == "auto" else setting]
    return found if re.search(r"\btools\b", template) else replace(found, template_knows_it=False)


def _detect(template: str) -> str:
    if "[TOOL_CALLS]" in template:
        return "mistral-args" if "[ARGS]" in template else "mistral"
    # Other families put XML, and not JSON, between the same tags.
    if "<tool_call>" in template and re.search(r'"arguments\\?"', template):
        return "hermes"
    return "llama3" if "<|start_header_id|>" in template and "ipython" in template else "generic"
