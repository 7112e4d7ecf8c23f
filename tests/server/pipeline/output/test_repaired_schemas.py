"""Answers under schemas that the compiler and the final check must read alike."""

from tests.server.helpers import as_format, as_tool, calls_of, generic_call

YEAR = {"type": "OBJECT", "properties": {"year": {"type": "INTEGER", "nullable": True}}}


def test_a_nullable_value_may_be_null(client, engine):
    engine.script = '{"year": null}'
    reply = client.chat(response_format=as_format(YEAR))
    assert reply.choices[0].message.content == engine.script
    assert "/properties/year/nullable" in reply.warnings[1]


def test_a_warning_names_the_tool_whose_schema_was_repaired(client, engine):
    engine.script = generic_call("born", '{"year": null}')
    born = {**YEAR, "type": "object"}
    reply = client.chat(tools=[as_tool("now"), as_tool("born", born)])
    assert calls_of(reply.choices[0]) == [("born", '{"year": null}')]
    assert reply.warnings == [
        "In the arguments of 'born': A type's name is read in lower case "
        "(at /properties/year/type).",
        "In the arguments of 'born': 'nullable: true' is read as allowing null "
        "(at /properties/year/nullable).",
    ]


def test_a_model_can_be_asked_for_a_schema(client, engine):
    engine.script = '{"type": "array", "items": {"type": "string", "maxLength": 9}}'
    metaschema = {"$ref": "https://json-schema.org/draft/2020-12/schema"}
    assert client.text(response_format=as_format(metaschema)) == engine.script
