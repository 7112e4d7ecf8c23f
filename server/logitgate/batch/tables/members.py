"""Divides a JSON object without respelling its numbers."""

import json
import re

_DECODE = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
_COLON = re.compile(r"\s*:\s*")


def members_of(text: str) -> dict[str, str]:
    """Each key with the text of its value. `text` must be a valid object."""
    members, end = {}, 0
    while (start := text.find('"', end)) >= 0:
        key, end = _DECODE(text, start)
        colon = _COLON.match(text, end)
        assert colon
        _, end = _DECODE(text, colon.end())
        members[key] = text[colon.end() : end]
    return members
