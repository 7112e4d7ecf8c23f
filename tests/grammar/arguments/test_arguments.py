"""Arguments in tags, or with bare keys, are held to the whole schema and come back as JSON."""

import json
import random
from functools import cache, partial

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from tokenizers import Tokenizer

from logitgate_grammar import (
    Concatenation,
    ConstraintError,
    JsonSchema,
    Text,
    Vocabulary,
    compile_constraint,
)
from logitgate_grammar.arguments.transcriber import Transcriber
from logitgate_grammar.sources import BareJson, TaggedJson, dump_source, load_source
from tests.grammar import strategies
from tests.grammar.conftest import MODELS
from tests.grammar.models import allowed, hostile, insist, is_valid, parse_strictly

MARKERS = ("<k>", "</k>", "<v>", "</v>", "｜D｜", "<|q|>")
SYNTAXES = {
    "lines": partial(
        TaggedJson,
        before_key="<p=",
        before_string=">\n",
        closers=("\n</p>", "</p>"),
        after_member="\n",
    ),
    "pairs": partial(
        TaggedJson, before_key="<k>", before_string="</k><v>", closers=("</v>",), markers=MARKERS
    ),
    "typed": partial(
        TaggedJson,
        before_key='<｜D｜p name="',
        before_string='" string="true">',
        before_other='" string="false">',
        closers=("</｜D｜p>",),
        markers=MARKERS,
    ),
    "bare": partial(BareJson, quote="<|q|>"),
}
lines = SYNTAXES["lines"]
TEXTS = st.lists(st.sampled_from([*'a <>:,}"\\\n\x01한🦉', "</", "<|", "\n</p", "7"]), max_size=5)
TEXTS = TEXTS.map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | strategies.NUMBERS | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)
TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}
TYPES |= {dict: "object", type(None): "null"}


@cache
def tokens_with(special):
    tokenizer = Tokenizer.from_pretrained(MODELS["smollm2"])
    tokenizer.add_special_tokens([*MARKERS] * special)
    return tokenizer, Vocabulary(tokenizer, eos_tokens=[2])


def written(name, value):
    """As a chat template would, without the library."""
    as_json = partial(json.dumps, ensure_ascii=False)
    if name == "bare":
        if isinstance(value, dict):
            keys = [k if k and k[0] != "}" and ":" not in k else f"<|q|>{k}<|q|>" for k in value]
            pairs = zip(keys, value.values(), strict=True)
            return "{" + ",".join(f"{k}:{written(name, v)}" for k, v in pairs) + "}"
        if isinstance(value, list):
            return "[" + ",".join(written(name, item) for item in value) + "]"
        return f"<|q|>{value}<|q|>" if isinstance(value, str) else as_json(value)
    form = {
        "lines": "<p={}>\n{}\n</p>\n",
        "pairs": "<k>{}</k><v>{}</v>",
        "typed": '<｜D｜p name="{0}" string="{2}">{1}</｜D｜p>',
    }[name]
    return "".join(
        form.format(key, each if type(each) is str else as_json(each), as_json(type(each) is str))
        for key, each in value.items()
    )


def transcribed(source, vocabulary, tokens):
    data = b"".join(vocabulary.pieces[token] for token in tokens)
    transcriber = Transcriber(source, vocabulary)
    text = "".join(map(transcriber.read, data.decode(errors="surrogatepass")))
    return parse_strictly(text + transcriber.finish())


def record(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


def typed_like(value):
    if isinstance(value, dict):
        return record(**{key: typed_like(each) for key, each in value.items()})
    if isinstance(value, list) and value:
        return {"type": "array", "prefixItems": [*map(typed_like, value)], "items": False}
    return {"type": TYPES[type(value)]}


def reading(source, text):
    """None if a model could not write `text`, through the masks and the processor."""
    tokenizer, vocabulary = tokens_with(False)
    processor = compile_constraint(source, vocabulary).processor(999, jump=False)
    tokens = tokenizer.encode(text).ids
    for token in [*tokens, vocabulary.eos_token]:
        if token not in allowed(processor, vocabulary) or not processor.advance(token):
            return None
    return transcribed(source, vocabulary, tokens)


@pytest.mark.parametrize("name", SYNTAXES)
@given(
    strategies.records | strategies.schemas,
    strategies.KEY_ORDERS,
    st.booleans(),
    st.sampled_from([0, 3, 40, 90]),
    st.integers(0, 2**32),
)
def test_whatever_the_model_picks_the_arguments_are_valid(
    name, schema, order, special, slack, seed
):
    vocabulary = tokens_with(special)[1]
    source = SYNTAXES[name](JsonSchema(schema, key_order=order, extra_keys=bool(seed & 2)))
    try:
        constraint = compile_constraint(source, vocabulary)
    except ConstraintError as error:
        assert "unsatisfiable" in str(error) or "No object" in str(error)
        reject()
    choose, budget = hostile(vocabulary, random.Random(seed)), constraint.min_tokens + slack
    processor, tokens = constraint.processor(budget, jump=bool(seed & 1)), []
    while not processor.finished:
        tokens += processor.advance(int(choose(allowed(processor, vocabulary), "")))
    assert len(tokens) <= budget + 1
    assert is_valid(schema, transcribed(source, vocabulary, tokens[:-1]))


@pytest.mark.parametrize("name", SYNTAXES)
@given(st.dictionaries(st.sampled_from(["a", "ab", "한 c", "x:y"]), VALUES), st.booleans())
def test_a_model_can_write_what_its_template_would(name, value, special):
    tokenizer, vocabulary = tokens_with(special)
    source, text = SYNTAXES[name](JsonSchema(typed_like(value))), written(name, value)
    if text.count("</p>") > len(value) * (name == "lines"):
        reject()
    around = Concatenation([Text("f "), source, Text("<end>")])
    processor = compile_constraint(around, vocabulary).processor(9999, jump=False)
    for token in [*tokenizer.encode(f"f {text}<end>").ids, vocabulary.eos_token]:
        assert processor.advance(token) == [token]
    assert transcribed(source, vocabulary, tokenizer.encode(text).ids) == value


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "123", "123"),
        ({"type": "string"}, "null", "null"),
        ({"type": "string"}, '"a"', '"a"'),
        ({"type": "string"}, "", ""),
        ({"type": "string"}, "\na\n", "\na\n"),
        ({"type": "boolean"}, "True", True),
        ({"type": ["string", "null"]}, "None", None),
        ({"type": ["string", "null"]}, "None of it", "None of it"),
        ({"type": ["string", "null"]}, "12", "12"),
        ({"type": "string", "nullable": True}, "null", None),
        ({"anyOf": [{"enum": ["1", "2"]}, {"type": "null"}]}, "2", "2"),
        ({"type": ["string", "integer"]}, "12", 12),
        ({"type": ["string", "integer"]}, "12 High St", "12 High St"),
        ({"type": ["string", "integer"]}, "1.5", "1.5"),
        ({"$ref": "#/$defs/code"}, "007", "007"),
        ({"$ref": "#/$defs/code"}, "700", "700"),
        ({"anyOf": [{}, {"type": "null"}]}, "word", "word"),
        ({}, "[draft] notes", "[draft] notes"),
        ({}, "{{ name }}", "{{ name }}"),
        ({}, '{"a": [1]}', {"a": [1]}),
        ({"type": "array"}, '["</p>"]', ["</p>"]),
    ],
)
def test_the_schema_tells_a_string_from_another_value(schema, text, value):
    whole = record(v=schema) | {"$defs": {"code": {"type": "string"}}}
    assert reading(lines(JsonSchema(whole)), f"<p=v>\n{text}\n</p>\n") == {"v": value}


def test_each_kind_of_a_union_has_its_own_members():
    one, other = record(v={"type": "string"}), record(v={"type": "array"}, n={"type": "integer"})
    source = lines(JsonSchema({"anyOf": [one, other]}))
    assert reading(source, "<p=v>\n[1]\n</p>\n<p=n>\n2\n</p>\n") == {"v": [1], "n": 2}
    assert reading(source, "<p=v>\nx\n</p>\n<p=n>\n2\n</p>\n") is None


@pytest.mark.parametrize(
    "text",
    [
        "",
        "<p=a>\n1\n</p>\n",
        "<p=a>\n11\n</p>\n<p=b>\nx\n</p>\n",
        "<p=a>\n1\n</p>\n<p=b>\nxyz\n</p>\n",
        "<p=a>\n1\n</p>\n<p=b>\nx\n</p>\n<p=b>\nx\n</p>\n",
        '<p=a>\n1, "b": "x"\n</p>\n',
    ],
)
def test_keywords_hold_within_members_and_across_them(text):
    schema = record(a={"type": "integer", "maximum": 9}, b={"type": "string", "maxLength": 2})
    source = lines(JsonSchema(schema | {"required": ["a"], "dependentRequired": {"a": ["b"]}}))
    assert reading(source, "<p=a>\n1\n</p>\n<p=b>\nx</p>\n") == {"a": 1, "b": "x"}
    assert reading(source, text) is None


@pytest.mark.parametrize("name", SYNTAXES)
@pytest.mark.parametrize(
    ("schema", "wanted", "keyword"),
    [
        ({"type": "integer"}, 19.99, "type"),
        ({"type": "integer", "maximum": 1000}, 1250, "maximum"),
        ({"type": "integer", "minimum": 18}, 7, "minimum"),
        ({"enum": ["London", "Paris"]}, "Lisbon", "enum"),
        ({"type": "string", "maxLength": 9}, "the whole infrastructure", "maxLength"),
        ({"type": "array", "maxItems": 1}, [1, 2], "maxItems"),
        ({"type": "integer", "maximum": 1000}, 1000, None),
        ({"type": "string", "maxLength": 4}, "Rome", None),
    ],
)
def test_an_overruled_value_is_reported(name, schema, wanted, keyword):
    source = SYNTAXES[name](JsonSchema(record(v=schema) | {"required": ["v"]}))
    constraint = compile_constraint(source, tokens_with(False)[1])
    _, processor = insist(constraint, written(name, {"v": wanted}))
    found = [(each.pointer, each.keyword) for each in processor.conflicts]
    assert found == [("/v", keyword)] * bool(keyword)


def test_a_schema_that_the_syntax_cannot_meet_is_refused(vocabulary):
    for schema in ({"type": "array"}, record(v={"const": "a</p>"}) | {"required": ["v"]}):
        with pytest.raises(ConstraintError, match="can be written in this syntax"):
            compile_constraint(lines(JsonSchema(schema)), vocabulary)


@pytest.mark.parametrize("name", SYNTAXES)
def test_a_source_survives_its_text(name):
    source = SYNTAXES[name](JsonSchema(record(), key_order="any"))
    assert load_source(dump_source(source)) == source
