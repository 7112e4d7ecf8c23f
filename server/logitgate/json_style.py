"""The choices about a JSON answer that its schema leaves open."""

from typing import Any, NamedTuple

from logitgate_grammar import JsonLayout, JsonSchema, KeyOrder, LarkGrammar


class JsonStyle(NamedTuple):
    layout: JsonLayout = "spaced"
    key_order: KeyOrder = "optional"
    extra_keys: bool = False

    def source(self, schema: Any) -> JsonSchema:
        return JsonSchema(schema, *self)

    def grammar(self, lark: str) -> LarkGrammar:
        return LarkGrammar(lark, self.extra_keys)
