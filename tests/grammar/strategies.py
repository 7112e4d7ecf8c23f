"""Random schemas, values, patterns and grammars, over few enough parts that they interact."""

from hypothesis import strategies as st

KEYS = st.sampled_from(["a", "b", "c", 'é"'])
NUMBERS = st.sampled_from([-7, -1, 0, 1, 2, 3, 10, 12, 0.5, -2.25, 0.07, 99.9])
STRINGS = st.sampled_from(["", "a", "b", "ab", "ba", "abc", "12", "a\nb", "🦉", "2024-02-29"])
COUNTS = st.integers(0, 3)
TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])
SEARCHES = st.sampled_from(["a", "^a", "b$", "^[ab]*$", "^[0-9]+$", "^(?!a)", "^.{2}$"])
KEY_ORDERS = st.sampled_from(["schema", "optional", "any"])

values = st.recursive(
    st.none() | st.booleans() | NUMBERS | STRINGS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)

_LEAVES = {
    "type": TYPES | st.lists(TYPES, min_size=1, max_size=3, unique=True),
    "const": values,
    "enum": st.lists(values, min_size=1, max_size=4),
    **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], NUMBERS),
    "multipleOf": st.sampled_from([2, 3, 0.25, 0.01]),
    **{e + name: COUNTS for e in ("min", "max") for name in ("Length", "Items", "Properties")},
    "pattern": SEARCHES,
    "format": st.just("date"),
    "uniqueItems": st.booleans(),
    "required": st.lists(KEYS, max_size=2, unique=True),
    "dependentRequired": st.dictionaries(KEYS, st.lists(KEYS, max_size=2, unique=True), max_size=2),
}


def _keywords(choices):
    one = st.one_of([st.fixed_dictionaries({name: value}) for name, value in choices.items()])
    return st.lists(one, min_size=1, max_size=3).map(_merge)


def _merge(parts):
    return {name: value for part in parts for name, value in part.items()}


def _applicators(inner):
    several = st.lists(inner, min_size=1, max_size=3)
    single = "not items additionalProperties propertyNames unevaluatedProperties unevaluatedItems"
    plain = _keywords(
        {
            **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], several),
            **dict.fromkeys(single.split(), inner),
            "properties": st.dictionaries(KEYS, inner, max_size=3),
            "patternProperties": st.dictionaries(SEARCHES, inner, max_size=2),
            "dependentSchemas": st.dictionaries(KEYS, inner, max_size=2),
        }
    )
    conditional = st.fixed_dictionaries({"if": inner}, optional={"then": inner, "else": inner})
    counted = st.fixed_dictionaries(
        {"contains": inner}, optional={"minContains": COUNTS, "maxContains": COUNTS}
    )
    extra = st.just({}) | _keywords(_LEAVES)
    return st.tuples(st.one_of(plain, plain, conditional, counted), extra).map(_merge)


schemas = st.recursive(st.booleans() | _keywords(_LEAVES), _applicators, max_leaves=6)

records = st.recursive(
    st.just({"type": "boolean"}) | schemas,
    lambda inner: st.fixed_dictionaries(
        {"type": st.just("object"), "properties": st.dictionaries(KEYS, inner, min_size=1)},
        optional={
            "required": st.lists(KEYS, max_size=3, unique=True),
            "additionalProperties": st.booleans(),
            "anyOf": st.lists(inner, min_size=1, max_size=2),
        },
    ),
    max_leaves=5,
)
"""Objects with several named keys, which `schemas` seldom makes."""

_COUNTS = st.sampled_from(["*", "+", "?", "{2}", "{0,2}", "{2,}"])


def _expressions(atoms, join, more=()):
    return st.recursive(
        atoms,
        lambda inner: st.one_of(
            st.lists(inner, min_size=2, max_size=3).map(join.join),
            st.lists(inner, min_size=2, max_size=3).map(lambda xs: f"({'|'.join(xs)})"),
            st.tuples(inner, _COUNTS).map(lambda pair: "({}){}".format(*pair)),
            *(inner.map(template.format) for template in more),
        ),
        max_leaves=7,
    )


patterns = _expressions(
    st.sampled_from([*"ab1 .^$", "", "[ab]", "[^a]", r"\d", r"\w", r"\W", r"\b", "(?<!a)", "é"]),
    "",
    ["(?={})", "(?!{})"],
)
_bodies = _expressions(
    st.sampled_from(['"a"', '"b"', '"ab"', '"é"', '""', "[ab]", "[a-c]", "root", "x", "y"]), " "
)
grammars = st.tuples(_bodies, _bodies, _bodies).map(
    lambda bodies: 'root ::= {}\nx ::= {} | "b"\ny ::= {} | "c"\n'.format(*bodies)
)
