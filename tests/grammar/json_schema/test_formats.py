"""Each format gives values that jsonschema and pydantic accept, and takes everyday ones."""

import datetime
import fractions
import ipaddress
import json
import random
import uuid

import pydantic
import pytest

from logitgate_grammar import JsonSchema, compile_constraint
from tests.grammar.models import hostile, is_valid, produces, run

FORMATS = {
    "date": (datetime.date, "2024-02-29"),
    "time": (datetime.time, "23:59:01.5+05:30"),
    "date-time": (datetime.datetime, "1999-12-31T23:59:59Z"),
    "time-local": (datetime.time, "23:59:01.5"),
    "date-time-local": (pydantic.NaiveDatetime, "1999-12-31T23:59:59"),
    "fraction": (fractions.Fraction, "-3/4"),
    "duration": (datetime.timedelta, "P3DT4H30M"),
    "email": (pydantic.EmailStr, "o'neil.jr+news@mail.example.org"),
    "idn-email": (pydantic.EmailStr, "a@example.com"),
    "name-email": (pydantic.NameEmail, "Help Desk <help@example.com>"),
    "hostname": (str, "xn--bcher-kva.example"),
    "idn-hostname": (str, "my-host.example"),
    "ipv4": (ipaddress.IPv4Address, "192.0.2.255"),
    "ipv6": (ipaddress.IPv6Address, "2001:db8::8a2e:7334"),
    "ipvanyaddress": (pydantic.IPvAnyAddress, "::1"),
    "ipvanyinterface": (pydantic.IPvAnyInterface, "192.0.2.7/24"),
    "ipv4network": (ipaddress.IPv4Network, "198.51.100.128/25"),
    "ipvanynetwork": (pydantic.IPvAnyNetwork, "2001:db8::/32"),
    "uri": (pydantic.AnyUrl, "https://me@example.com:8080/a/b%20c?q=1&r=/#top"),
    "iri": (pydantic.AnyUrl, "https://example.com/straße"),
    "uri-reference": (str, "../a?b#c"),
    "iri-reference": (str, "/straße"),
    "uri-template": (str, "/users/{id}{?page,size}"),
    "uuid": (uuid.UUID, "123e4567-e89b-12d3-a456-426614174000"),
    "uuid4": (pydantic.UUID4, "f47ac10b-58cc-4372-a567-0e02b2c3d479"),
    "base64": (pydantic.Base64Bytes, "aGVsbG8="),
    "jwt": (str, "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJhIjoxfQ.c2ln"),
    "json-pointer": (str, "/a~1b/0"),
    "relative-json-pointer": (str, "1/a"),
    "regex": (str, r"^[a-z0-9_-]+(\.\d{2,10})?$"),
}


@pytest.mark.filterwarnings("ignore:Possible:FutureWarning")
@pytest.mark.parametrize("name", FORMATS)
def test_format(vocabulary, name):
    kind, everyday = FORMATS[name]
    schema = {"type": "string", "format": name}
    constraint = compile_constraint(JsonSchema(schema), vocabulary)
    assert produces(constraint, json.dumps(everyday, ensure_ascii=False))
    for seed in range(25):
        model = hostile(vocabulary, random.Random(seed))
        text, _ = run(constraint, model, constraint.min_tokens + 2 * seed)
        assert is_valid(schema, json.loads(text)), text
        pydantic.TypeAdapter(kind).validate_json(text)


def test_pydantics_http_url_gets_its_scheme(vocabulary):
    schema = pydantic.TypeAdapter(pydantic.HttpUrl).json_schema()
    constraint = compile_constraint(JsonSchema(schema), vocabulary)
    assert constraint.accepts('"http://example.com"')
    assert not constraint.accepts('"ftp://example.com"')


def test_a_zod_format_warns_only_without_its_pattern(vocabulary):
    bare = {"type": "string", "format": "cuid2"}
    assert compile_constraint(JsonSchema(bare), vocabulary).warnings
    assert not compile_constraint(JsonSchema(bare | {"pattern": "^[a-z]+$"}), vocabulary).warnings
