import pytest

from logitgate.answers.safety_net import find_fault

LETTERS = {"patternProperties": {r"^\p{L}+$": {"type": "integer"}}, "additionalProperties": False}
RUNS = {"patternProperties": {"^(a+)+$": True}}
CLOSED = {"unevaluatedProperties": False}
EITHER = {"if": {"required": ["a"], "properties": {"a": True}}, "else": {"properties": {"b": True}}}
TREE = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "items": {"$ref": "#"},
    "multipleOf": 0.01,
}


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
    ],
)
def test_it_tells_valid_from_invalid(schema, good, bad):
    assert find_fault(schema, good, 60) is None
    assert find_fault(schema, bad, 60) is not None


def test_it_fetches_nothing(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    assert "Unresolvable" in find_fault({"$ref": (tmp_path / "other.json").as_uri()}, "1", 60)


def test_it_gives_up_at_its_deadline():
    doubling = {f"d{i}": {"allOf": [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(50)}
    schema = {"$defs": {**doubling, "d50": {}}, "$ref": "#/$defs/d0"}
    assert "too long" in find_fault(schema, "1", 0.05)
