"""The safety net passes all that the library writes, and agrees with plain jsonschema."""

import json

from hypothesis import given, reject
from hypothesis import strategies as st

from logitgate.pipeline.output.patterns import Deadline
from logitgate.pipeline.output.validation import find_fault
from logitgate_grammar import ConstraintError, JsonSchema, compile_constraint, sample
from logitgate_grammar.notations.regex import pattern_matches
from tests.grammar import strategies
from tests.grammar.models import is_valid

DRAFTS = ["draft-04", "draft-06", "draft-07", "draft/2019-09", "draft/2020-12", "unknown"]
URIS = [f"{s}://json-schema.org/{draft}/schema#" for s in ("http", "https") for draft in DRAFTS]
dialects = st.fixed_dictionaries({}, optional={"$schema": st.sampled_from(URIS)})
references = st.sampled_from([{"$ref": to} for to in ("#", "#/$defs/a", "#/$defs/b")])


def in_some_draft(schemas):
    return st.builds(lambda s, named: s | named if isinstance(s, dict) else s, schemas, dialects)


def containers(inner):
    several = st.lists(inner, min_size=1, max_size=3)
    members = st.dictionaries(strategies.KEYS, inner, min_size=1, max_size=2)
    tuples = st.sampled_from(["items", "prefixItems"])
    return in_some_draft(
        members.map(lambda m: {"type": "object", "properties": m, "required": [*m]})
        | st.builds(lambda k, s: {"type": "array", k: s, "minItems": len(s)}, tuples, several)
        | inner.map(lambda each: {"type": "array", "items": each})
        | several.map(lambda branches: {"anyOf": [*branches, {"type": "null"}]})
        | several.map(lambda branches: {"oneOf": branches})
    )


plain = strategies.schemas
beside = st.builds(lambda to, s: s | to if isinstance(s, dict) else to, references, plain)
parts = st.recursive(in_some_draft(plain | references | beside), containers, max_leaves=3)
documents = st.builds(
    lambda root, a, b: root | {"$defs": {"a": a, "b": b}},
    containers(parts),
    containers(parts),
    in_some_draft(plain),
)


def passes(schema, text):
    return find_fault(schema, text, Deadline(60)) is None


@given(documents)
def test_every_generated_answer_passes(vocabulary, schema):
    try:
        constraint = compile_constraint(JsonSchema(schema), vocabulary)
    except ConstraintError:
        reject()
    for seed in range(3):
        text = sample(constraint, seed=seed, max_tokens=constraint.min_tokens + 30)
        assert passes(schema, text), text


@given(strategies.schemas, st.lists(strategies.values, min_size=5, max_size=5))
def test_it_agrees_with_jsonschema(schema, values):
    for value in values:
        assert passes(schema, json.dumps(value)) == is_valid(schema, value), value


@given(strategies.patterns, st.lists(st.text("ab1 ", max_size=4), min_size=5, max_size=5))
def test_it_agrees_with_the_compiler_on_patterns(pattern, texts):
    for text in texts:
        try:
            expected = pattern_matches(pattern, text)
        except ConstraintError:
            reject()
        assert passes({"pattern": pattern}, json.dumps(text)) == expected, text
