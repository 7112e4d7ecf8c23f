"""Stand-ins for a model, and a validator that shares no code with the library."""

import json
import math
from fractions import Fraction

import jsonschema
import numpy as np


def allowed(processor, vocabulary):
    row = np.zeros(-(-vocabulary.size // 32), np.int32)
    processor.fill_mask(row)
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little").view(bool))


def run(constraint, choose, max_tokens, **options):
    """Decodes with `choose(allowed tokens, text so far)`. Returns the text and the outcome."""
    vocabulary = constraint.vocabulary
    processor, tokens = constraint.processor(max_tokens, **options), []
    for _ in range(5 * max_tokens + 5):
        token = int(choose(allowed(processor, vocabulary), vocabulary.decode(tokens)))
        emitted = processor.advance(token)
        assert options.get("jump", True) or emitted in ([], [token])
        tokens += emitted
        if processor.finished:
            *answer, end = tokens
            assert end in vocabulary.eos_tokens and not set(answer) & set(vocabulary.eos_tokens)
            assert len(answer) <= max_tokens
            data = b"".join(map(vocabulary.token_bytes, answer))[: processor.outcome.stop_offset]
            return data.decode(
                errors="ignore" if processor.outcome.truncated else "strict"
            ), processor.outcome
    raise AssertionError("the answer never finished")


def wanting(vocabulary, text):
    """A model that writes `text` as far as it may, and otherwise takes the first token allowed."""

    def choose(tokens, written):
        rest = text[len(written) :] if text.startswith(written) else ""
        wishes = [vocabulary.encode(rest[:end])[0] for end in range(min(len(rest), 24), 0, -1)]
        return next((t for t in [*wishes, vocabulary.eos_token] if t in tokens), tokens[0])

    return choose


def hostile(vocabulary, chance):
    """A model that picks at random, or with a taste for opening, looping and half characters."""
    favourites = [vocabulary.encode(text)[0] for text in chance.sample('[{",9 \\-.e\n🦉', 4)]
    stubbornness = chance.choice([0, 0.5, 0.95])

    def choose(tokens, written):
        liked = [token for token in favourites if token in tokens]
        if liked and chance.random() < stubbornness:
            return chance.choice(liked)
        return tokens[chance.randrange(len(tokens))]

    return choose


def produces(constraint, text):
    """Whether masks and processor both let a model write `text` in its usual tokens."""
    vocabulary = constraint.vocabulary
    processor = constraint.processor(100_000, jump=False)
    return all(
        token in allowed(processor, vocabulary) and processor.advance(token) == [token]
        for token in [*vocabulary.encode(text), vocabulary.eos_token]
    )


def _exact_multiple_of(validator, step, value, schema):
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield jsonschema.ValidationError("not a multiple")


def is_valid(schema, value):
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    kind = jsonschema.validators.extend(kind, {"multipleOf": _exact_multiple_of})
    checker = jsonschema.Draft202012Validator.FORMAT_CHECKER
    return kind(schema, format_checker=checker).is_valid(value)


def parse_strictly(text):
    def unique(pairs):
        assert len(dict(pairs)) == len(pairs), f"a key is repeated in {text}"
        return dict(pairs)

    def finite(literal):
        assert math.isfinite(float(literal))
        return float(literal)

    return json.loads(text, object_pairs_hook=unique, parse_float=finite, parse_constant=finite)


def insist(constraint, text, *, fallback="", budget=200, **options):
    """Decodes with a model that tells its first choices. Gives the answer and the processor.

    It writes `text` in its usual tokens, and keeps its place by the characters other than blanks.
    Where it is denied, it tries those in `fallback`, then the text without its blanks.
    """
    vocabulary = constraint.vocabulary
    processor = constraint.processor(budget, **options)
    tokens, spare = processor.start(), [vocabulary.encode(char)[0] for char in fallback]
    while not processor.finished:
        wanted, *others = _wishes(vocabulary, text, vocabulary.decode(tokens))
        permitted = allowed(processor, vocabulary)
        ranked = [wanted, *spare * (wanted is not None), *others, processor._progress.way_out()]
        token = next((each for each in ranked if each in permitted), int(permitted[0]))
        tokens += processor.advance(token, wanted)
    return vocabulary.decode(tokens), processor


def _wishes(vocabulary, text, written):
    """The first is None once the answer has left the text."""
    solid = "".join(written.split())
    if not "".join(text.split()).startswith(solid):
        return [None]
    at = next(n for n in range(len(text) + 1) if "".join(text[:n].split()) == solid)
    if written[-1:].isspace():
        at = len(written) if text.startswith(written) else len(text) - len(text[at:].lstrip())
    if not text[at:].strip():
        return [vocabulary.eos_token]
    tokens = vocabulary.encode(text)
    usual = {len(vocabulary.decode(tokens[:n])): token for n, token in enumerate(tokens)}
    rest = text[at:].lstrip()
    others = (vocabulary.encode(each)[0] for each in (rest, rest[0], f" {rest}"))
    return [usual.get(at) or vocabulary.encode(text[at:])[0], *others]
