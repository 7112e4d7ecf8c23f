"""Feeds one of our front ends with generated input. Anything but `ConstraintError` is a finding.

It needs `uv pip install atheris`. Flags after the first go to libFuzzer:

    python -m loadtests.fuzz gbnf -max_total_time=60
"""

import argparse
import contextlib
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import atheris

with atheris.instrument_imports(include=["logitgate_grammar"], enable_loader_override=False):
    import logitgate_grammar as library

from loadtests.workloads import VARIED

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_BOUNDS = ["-max_total_time=60", "-max_len=400", "-timeout=20", "-rss_limit_mb=3000"]

_GRAMMARS = [
    'root ::= term ("+" term)*\nterm ::= [0-9]+ | "(" root ")" # sums',
    'root ::= root "a" | b{2,5}\nb ::= [^\\n\\x00-\\x1f] | "\\u00e9" . | ',
    'root ::= <[17]> !<[18]>* <|im_start|> a?\na ::= "\\U0001F600"{3,} a | [a-c-]',
]
_PATTERNS = [
    r"^(?=.*\d)(?!a)[a-z\d]{2,8}$",
    r"(?i:\bé+?\B)|(?<n>\p{L}\u{1F600}\cA\012)(?<![x])\Z",
    r"(?s)(.|[^\W\x41-\u0050\]])*\ud83d\ude00{0}",
]
_KEYWORDS = [
    "$anchor", "$defs", "$dynamicAnchor", "$dynamicRef", "$id", "$recursiveRef", "$ref", "$schema",
    "additionalItems", "additionalProperties", "allOf", "anyOf", "const", "contains",
    "dependencies", "dependentRequired", "dependentSchemas", "else", "enum", "exclusiveMaximum",
    "exclusiveMinimum", "format", "id", "if", "items", "maxContains", "maximum", "maxItems",
    "maxLength", "maxProperties", "minContains", "minimum", "minItems", "minLength",
    "minProperties", "multipleOf", "not", "oneOf", "pattern", "patternProperties", "prefixItems",
    "properties", "propertyNames", "required", "then", "type", "unevaluatedItems",
    "unevaluatedProperties", "uniqueItems", "a", "b", "^a",
]  # fmt: skip
_VALUES = [
    None, True, False, 0, 1, 2, 3, -1, 0.5, 1e-320, 1e308, 2**64, -(10**400), "", "a", "b", "#",
    "#a", "#/$defs/a", "#/allOf/0", "#/properties/a", "//[", "urn:a", "^a+$", "é\0", "date",
    "email", "null", "integer", "number", "string", "array", "object",
    "http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-07/schema",
    "https://json-schema.org/draft/2019-09/schema", *VARIED[3:],
]  # fmt: skip


def _value(choices: Any, depth: int, kind: int | None = None) -> Any:
    """Mutated JSON text would seldom parse, so the bytes choose among keywords and values."""
    kind = choices.ConsumeIntInRange(0, 3) if kind is None else kind
    if kind < 2 or depth == 0:
        return choices.PickValueInList(_VALUES)
    members = range(choices.ConsumeIntInRange(0, 4))
    if kind == 2:
        return [_value(choices, depth - 1) for _ in members]
    return {choices.PickValueInList(_KEYWORDS): _value(choices, depth - 1) for _ in members}


def _schema(data: bytes) -> library.Source:
    schema = _value(atheris.FuzzedDataProvider(data), depth=5, kind=3)
    return library.JsonSchema(json.loads(json.dumps(schema)))


_TARGETS: dict[str, tuple[Callable[[bytes], library.Source], list[str]]] = {
    "gbnf": (lambda data: library.Gbnf(data.decode(errors="ignore")), _GRAMMARS),
    "pattern": (lambda data: library.Regex(data.decode(errors="ignore")), _PATTERNS),
    "schema": (_schema, _GRAMMARS + _PATTERNS),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("target", choices=_TARGETS)
    args, flags = parser.parse_known_args()
    make_source, seeds = _TARGETS[args.target]
    vocabulary = library.Vocabulary.from_pretrained(_MODEL)

    def try_one(data: bytes) -> None:
        source = make_source(data)
        try:
            with contextlib.suppress(library.ConstraintError):
                library.compile_constraint(source, vocabulary)
        except BaseException:
            print(f"Input: {source!r}", file=sys.stderr)
            raise

    corpus = Path(tempfile.gettempdir(), f"logitgate-fuzz-{args.target}")  # a next run goes on
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_text(seed)
    atheris.Setup(
        [sys.argv[0], *_BOUNDS, f"-artifact_prefix={corpus}-", *flags, str(corpus)], try_one
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
