"""The answer that `docs/architecture.md` follows token by token."""

from pathlib import Path

from logitgate_grammar import JsonSchema, compile_constraint

PAGE = (Path(__file__).parents[3] / "docs/architecture.md").read_text()
SCHEMA = {
    "type": "object",
    "properties": {
        "tags": {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
        "urgent": {"type": "boolean"},
    },
    "required": ["tags", "urgent"],
    "additionalProperties": False,
}


def test_the_table_is_what_happens(vocabulary):
    table = PAGE.partition("| The model picks")[2].partition("\n\n")[0].splitlines()[2:]
    processor = compile_constraint(JsonSchema(SCHEMA), vocabulary).processor(16)
    length = 0
    for line in table:
        picked, gained, _, left = (c.strip(" `").replace("␣", " ") for c in line.split("|")[1:5])
        tokens = processor.advance(*vocabulary.encode(picked)) if picked else processor.start()
        length += len(tokens) - processor.finished
        assert (vocabulary.decode(tokens) or "nothing", 16 - length) == (gained, int(left))
    assert processor.finished and processor.outcome.closed_at == "/tags/1"
