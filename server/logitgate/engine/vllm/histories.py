"""Keeps the cost of a jump on the V2 model runner from growing with the prompt.

The runner removes a request that is resubmitted and adds it back, in the same slot. It would
then copy the whole history to the device, where all that has been computed still lies.
"""

from typing import Any


def keep_histories(states: Any) -> None:
    """Takes the runner's `RequestState`."""
    remove, add, write = states.remove_request, states.add_request, states.all_token_ids.stage_write
    just_removed: tuple[str, int | None] | None = None
    kept = 0

    def remove_request(req_id: str) -> Any:
        nonlocal just_removed
        just_removed = req_id, (slot := remove(req_id))
        return slot

    def add_request(req_id: str, *, num_computed_tokens: int, **rest: Any) -> None:
        nonlocal kept
        kept = num_computed_tokens if just_removed == (req_id, states.free_indices[-1]) else 0
        try:
            add(req_id, num_computed_tokens=num_computed_tokens, **rest)
        finally:
            kept = 0

    states.remove_request, states.add_request = remove_request, add_request
    states.all_token_ids.stage_write = lambda slot, at, tokens: write(
        slot, at + kept, tokens[kept:]
    )
