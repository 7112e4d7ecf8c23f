"""The grammar of an object whose keys may leave the schema's order.

llguidance's rules can carry a number of 64 bits. Here it has a bit for each tracked key that is
written, and above those a count of the keys that keep their order. So the grammar is exact, and
still grows only with the number of keys.
"""

from typing import NamedTuple

from ...masks.lark_writer import LarkWriter
from ..recogniser.keys import MASK_BITS


class Members(NamedTuple):
    """The rules of an object's members, by when each may be written."""

    leading: list[str]  # once each, before all the rest
    required: list[str]  # once, anywhere
    optional: list[str]  # at most once, anywhere
    ordered: list[str]  # once each, in this order
    untracked: list[str]  # anywhere, and as often as the recogniser lets them
    other: str | None  # any number of times, after the ordered ones


def write_unordered(members: Members, comma: str, writer: LarkWriter) -> str:
    """The symbol for one member or more."""
    some, rest = writer.new_name(), writer.new_name()
    writer.rule(" | ".join(_next_members(members, rest)), f"{some}::_")
    end, go_on = _when('""', _completion(members)), _when(f"{comma} {some}::_", _room(members))
    writer.rule(f"{end} | {go_on}", f"{rest}::_")
    leading = f" {comma} ".join(members.leading)
    return f"{leading} {rest}::0x0" if leading else f"{some}::0x0"


def _next_members(members: Members, rest: str) -> list[str]:
    tracked, counter = enumerate(members.required + members.optional), _counter(members)
    options = [f"{each} {rest}::set_bit({bit}) %if bit_clear({bit})" for bit, each in tracked]
    for count, each in enumerate(members.ordered):
        options.append(f"{each} {rest}::incr({counter}) %if eq({counter}, {count})")
    options += [f"{each} {rest}::_" for each in members.untracked]
    if members.other:
        options.append(_when(f"{members.other} {rest}::_", _past_ordered(members)))
    return options


def _counter(members: Members) -> str:
    return f"[{len(members.required) + len(members.optional)}:{MASK_BITS}]"


def _past_ordered(members: Members) -> str | None:
    return f"eq({_counter(members)}, {len(members.ordered)})" if members.ordered else None


def _completion(members: Members) -> str | None:
    return _both(_all_set(len(members.required)), _past_ordered(members))


def _room(members: Members) -> str | None:
    """Without this, masks would allow a comma after the last key."""
    if members.untracked or members.other:
        return None
    tracked = len(members.required) + len(members.optional)
    return f"not({_both(_all_set(tracked), _past_ordered(members))})"


def _all_set(count: int) -> str | None:
    return f"is_ones([0:{count}])" if count else None


def _both(first: str | None, second: str | None) -> str | None:
    return f"and({first}, {second})" if first and second else first or second


def _when(option: str, condition: str | None) -> str:
    return f"{option} %if {condition}" if condition else option
