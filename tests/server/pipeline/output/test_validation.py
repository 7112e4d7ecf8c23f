import asyncio
import json
import sys

import pytest

from logitgate.core.metrics import Metrics
from logitgate.errors import InvalidAnswerError
from logitgate.pipeline.output.patterns import Deadline
from logitgate.pipeline.output.validation import OutputValidator, find_fault

LETTERS = {"patternProperties": {r"^\p{L}+$": {"type": "integer"}}, "additionalProperties": False}
RUNS = {"patternProperties": {"^(a+)+$": True}}
CLOSED = {"unevaluatedProperties": False}
EITHER = {"if": {"required": ["a"], "properties": {"a": True}}, "else": {"properties": {"b": True}}}
TREE = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "items": {"$ref": "#"},
    "multipleOf": 0.01,
}
V4 = {"$schema": "https://json-schema.org/draft-04/schema"}
V7 = {"$schema": "https://json-schema.org/draft-07/schema#"}
V2019 = {"$schema": "http://json-schema.org/draft/2019-09/schema"}
LATEST = "https://json-schema.org/draft/2020-12/schema"
PAIR = {"items": [{"type": "integer"}, {"type": "boolean"}], "additionalItems": False}
BESIDE = {"$ref": "#/$defs/any", "type": "null"}
ANY = {"$defs": {"any": {}, "beside": BESIDE}}
TO_BESIDE = {"$ref": "#/$defs/beside"}
LIST = {"$id": "list", "items": {"$dynamicRef": "#i"}, "$defs": {"i": {"$dynamicAnchor": "i"}}}
TYPED_LISTS = {
    "$id": "https://example.com/root",
    "$defs": {"list": LIST},
    "anyOf": [
        {"$id": name, "$ref": "list", "$defs": {"i": {"$dynamicAnchor": "i", "type": name}}}
        for name in ("string", "null")
    ],
}


def assert_tells_apart(schema, good, bad):
    assert find_fault(schema, good, Deadline(60)) is None
    assert find_fault(schema, bad, Deadline(60)) is not None


def check(schema, text, timeout=60):
    asyncio.run(OutputValidator(Metrics(), timeout).check(schema, text, json.dumps(schema)))


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (True, "[1]", "[1"),
        ({}, '{"a": 1}', '{"a": 1, "a": 2}'),
        ({}, "1e99", "1e999"),
        ({}, "null", "NaN"),
        ({"type": "integer"}, "1.0", "1.5"),
        ({"multipleOf": 0.01}, "0.07", "0.075"),
        ({"multipleOf": 0.07}, "70000000000000000000.07", "70000000000000000000.08"),
        (TREE, "[[0.07]]", "[[0.075]]"),
        ({"format": "date"}, '"2032-02-29"', '"2031-02-29"'),
        ({"pattern": r"^\d$"}, '"3"', '"٣"'),
        ({"pattern": "^(a+)+$"}, '"aaa"', f'"{"a" * 200}b"'),
        (LETTERS, '{"é": 1}', '{"é": "x"}'),
        ({"allOf": [RUNS], **CLOSED}, '{"aa": 1}', f'{{"{"a" * 200}b": 1}}'),
        ({"$defs": {"l": LETTERS}, "$ref": "#/$defs/l", **CLOSED}, '{"é": 1}', '{"1": 1}'),
        ({**EITHER, **CLOSED}, '{"b": 1}', '{"a": 1, "b": 1}'),
        ({**RUNS, "unevaluatedProperties": {"type": "null"}}, '{"a": 1, "b": null}', '{"b": 1}'),
        (LETTERS, "{}", '{"1": 1}'),
        ({"additionalProperties": {"type": "null"}}, '{"a": null}', '{"a": 1}'),
        ({"items": TREE | {"items": True}}, "[19.99]", "[19.995]"),
        ({"items": {**V7, "pattern": r"^\p{L}$"}}, '["é"]', '["1"]'),
        ({**V7, **PAIR}, "[1, true]", "[1, true, 1]"),
        (PAIR, "[1, true]", "[1, 1]"),
        ({**V7, "items": True, "additionalItems": False, "maxItems": 1}, "[1]", "[1, 2]"),
        ({**V7, "prefixItems": [False], "items": {"type": "null"}}, "[null]", "[1]"),
        ({**V4, "minimum": 1, "exclusiveMinimum": True}, "2", "1"),
        ({**V4, "minimum": 1, "exclusiveMinimum": 0.5}, "1", "0.75"),
        ({**V4, "exclusiveMaximum": 3, "const": 0}, "2", "3"),
        ({**V7, "items": {"$schema": "urn:mine", **BESIDE}, **ANY, "maxItems": 1}, "[1]", "[1, 1]"),
        ({**ANY, "prefixItems": [V7 | TO_BESIDE, TO_BESIDE]}, "[1, null]", "[1, 1]"),
        ({"prefixItems": [{"const": 1}, {**V7, "$ref": "#"}]}, "[1, [1]]", "[1, [2]]"),
        (TYPED_LISTS, "[null]", '[null, "a"]'),
        ({**V2019, "items": [True], "unevaluatedItems": False}, "[1]", "[1, 2]"),
        ({"contains": {"const": 1}, "unevaluatedItems": {"const": 2}}, "[2, 1]", "[3, 1]"),
        ({"type": "integer", "const": 6.022e23}, "6022" + "0" * 20, str(int(6.022e23))),
        ({"enum": [[{"a": 1e23}]]}, f'[{{"a": {10**23}}}]', '[{"a": 1}]'),
        ({"maximum": 1e23}, str(10**23), str(10**23 + 1)),
        ({"exclusiveMinimum": 0.1}, "0.10000000000000000001", "0.1"),
        ({"not": {"type": "integer"}}, "1.00000000000000000000000000000001", "1e2"),
        ({"uniqueItems": True}, "[1, true, [0], [false], {}, []]", '[{"a": 1}, {"a": 1.0}]'),
        ({"format": "iri"}, '"http://a.b/é"', '"é"'),
        ({"not": {"format": "jwt"}}, '"a"', '"a.b.c"'),
        ({"type": "INTEGER", "nullable": True}, "null", '"a"'),
        ({**V7, "$ref": "#/x/one", "x": {"one": {"const": 1}}, "nullable": True}, "null", "2"),
        ({"properties": {"a": {"required": True}}, "required": {}}, '{"a": 1}', "{}"),
        ({"items": {"properties": [], "max_items": "1"}}, "[{}, [1]]", "[[1, 2]]"),
        ({"minimum": 1, "exclusiveMinimum": True}, "2", "1"),
        *(
            ({"$ref": uri}, '{"not": {"minLength": 1}}', '{"not": {"minLength": -1}}')
            for uri in [*V4.values(), *V7.values(), *V2019.values(), LATEST]
        ),
    ],
)
def test_it_tells_valid_from_invalid(schema, good, bad):
    assert_tells_apart(schema, good, bad)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        ("^a$", "a", "a\n"),
        ("^.(?s).$", "a\n", "\ra"),
        ("^[^]$|[]", "\n", "ab"),
        (r"^[^\W\d][\w-.]$", "a-", "1-"),
        (r"^[[:a&&-]+\]$", "[:&-]", "b]"),
        (r"^\u{1F989}\ud83e\udd89\x41\cJ\0[\b]\/$", "🦉🦉A\n\0\b/", "🦉"),
        ("^(?<a$>x)(?P<b>y){e}$", "xy{e}", "xy"),
        ("^(a(?i)b|c)d$", "Cd", "CD"),
        (r"(?i)^[^\p{Lu}b]$", "a", "b"),
        (r"(?i:x)|\P{Lu}", "a", "A"),
        ("(?i)^ß$", "ß", "ss"),
        (r"\ba\B", "éab", "ba"),
        ("^a{2000}$", "a" * 2000, "a" * 1999),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_it_reads_patterns_as_the_compiler_does(pattern, good, bad):
    assert_tells_apart({"pattern": pattern}, json.dumps(good), json.dumps(bad))


@pytest.mark.parametrize("union", ["anyOf", "oneOf"])
@pytest.mark.parametrize("depth", [6, 600])
def test_it_checks_deep_unions_whose_tag_comes_last(union, depth):
    branches = [
        {"properties": {"of": {"$ref": "#"}, "op": {"const": op}}, **CLOSED} for op in "abc"
    ]
    good, bad = ('{"of": ' * depth + f'{{"op": "{op}"}}' + ', "op": "c"}' * depth for op in "ad")
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(1000)  # as in a front end, which compiles nothing
    try:
        assert_tells_apart({union: branches}, good, bad)
    finally:
        sys.setrecursionlimit(limit)


def chained(length, last, copies=1):
    links = {f"d{i}": {"allOf": [{"$ref": f"#/$defs/d{i + 1}"}] * copies} for i in range(length)}
    return {"$defs": {**links, f"d{length}": last}, "$ref": "#/$defs/d0"}


def test_it_follows_references_that_multiply_or_lead_far():
    assert_tells_apart(chained(8, {}, copies=2) | CLOSED, "{}", '{"a": 1}')
    lists = chained(9, {"type": "array", "items": {"$ref": "#"}}) | CLOSED
    assert_tells_apart(lists, "[" * 180 + "]" * 180, "[" * 180 + "1" + "]" * 180)


def test_it_checks_many_unique_items():
    items = [{"n": n} for n in range(30_000)]
    assert_tells_apart({"uniqueItems": True}, json.dumps(items), json.dumps([*items, {"n": 7}]))


@pytest.mark.parametrize("size", [1, 10_000])
def test_a_fault_names_its_place_to_the_caller_only(size, caplog):
    schema = {"additionalProperties": {"items": {"type": "null"}}}
    check(schema, json.dumps({"secret": [None] * size}))
    with pytest.raises(InvalidAnswerError, match=rf"type fails at \$\.secret\[{size}\]"):
        check(schema, json.dumps({"secret": [None] * size + [1]}))
    assert "secret" not in caplog.text


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"items": {**V7, "pattern": "^(a|aa)+$|secret"}}, f'["{"a" * 200}secret"]'),
        ({"pattern": "secret|((a{999}){999}){999}"}, '"secret"'),
        ({"$ref": "#/secret"}, "1"),
        (chained(50, {"type": "null"}, copies=2), "null"),
        (chained(1000, {"items": {"$ref": "#"}}), "[" * 900 + "]" * 900),
        ({"multipleOf": 3}, "1e-999999999"),
        ({}, "[" * 50_000 + "]" * 50_000),
    ],
    ids=["slow", "large", "crash", "doubling", "long", "tiny", "deep"],
)
def test_an_answer_fails_if_no_verdict_is_reached(schema, text, caplog):
    with pytest.raises(InvalidAnswerError, match="no verdict"):
        check(schema, text, timeout=0.05)
    assert "no verdict" in caplog.text
    assert "secret" not in caplog.text


def test_it_fetches_nothing(tmp_path):
    (tmp_path / "other.json").write_text("true")
    with pytest.raises(InvalidAnswerError, match="no verdict"):
        check({"$ref": (tmp_path / "other.json").as_uri()}, "1")
