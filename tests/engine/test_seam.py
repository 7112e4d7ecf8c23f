"""The table of what we lean on in vLLM: it holds, it can fail, and it leaves nothing out."""

import ast
import re
from pathlib import Path

import pytest
from vllm.v1.request import Request

from logitgate.engine import hardware
from logitgate.engine.vllm import releases, seam
from logitgate.errors import StartupError

OURS = {
    "stuck_seconds",
    "was_resubmitted",
    "hooks",
    "is_waiting",
    "logprobs",
    "sampled",
    "read_ahead",
}
"""Attributes that we add, or of our own objects."""
OF_ONE_RELEASE = {
    *("_deferred_inputs", "_num_preempted_reqs", "num_output_placeholder_steps"),
    *("validate_tokens", "trim_spec_tokens", "new_logprobs", "packed_logprobs"),
    "use_v2_model_runner",
}


@pytest.mark.parametrize("part", seam.SEAM)
def test_this_release_has_every_part(part):
    if part != "core" and not (releases.HAS_V1_RUNNER and hardware.device() == "cpu"):
        pytest.skip("each is checked where a server uses it")
    seam.check_seam(part)


def test_a_renamed_attribute_is_refused(monkeypatch):
    code = Request.__init__.__code__
    names = tuple(name.replace("drop_stale_output", "drops_stale") for name in code.co_names)
    monkeypatch.setattr(Request.__init__, "__code__", code.replace(co_names=names))
    with pytest.raises(StartupError, match="changed drop_stale_output"):
        seam.check_seam("core")


def test_every_write_to_vllm_and_every_private_name_is_in_the_table():
    trees = [ast.parse(path.read_text()) for path in Path(seam.__file__).parent.glob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    leaned_on = {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"
        if isinstance(node.ctx, ast.Store) or re.match("_[a-z]", node.attr)
    }
    listed = set(
        re.findall(r"(?<![(,\w])\w+", " ".join(" ".join(p.values()) for p in seam.SEAM.values()))
    )
    assert (
        leaned_on - listed - OURS - OF_ONE_RELEASE - {"_rewind", "_draft_cost", "_replace"} == set()
    )
