"""The guarantee under transformers' `generate`, with a tiny model whose weights are random."""

import json
import re
from types import SimpleNamespace
from typing import Annotated

import pytest
import torch
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from transformers import LlamaConfig, LlamaForCausalLM, MaxTimeCriteria

from logitgate_grammar import (
    BudgetError,
    Choice,
    ConstraintError,
    JsonSchema,
    Regex,
    compile_constraint,
)
from logitgate_grammar.integrations.transformers import ConstraintLogitsProcessor
from logitgate_grammar.sources import dump_source
from tests.grammar import strategies
from tests.grammar.models import is_valid, parse_strictly

PROMPTS = torch.tensor([[1, 504, 905], [1, 339, 744]])


class Tags(BaseModel):
    tags: set[Annotated[int, Field(ge=0, le=3)]] = Field(min_length=3)
    note: str


@pytest.fixture(scope="module")
def model(vocabulary):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    ends = {"eos_token_id": vocabulary.eos_token, "pad_token_id": 0}
    config = LlamaConfig(
        vocab_size=vocabulary.size + 8,
        num_attention_heads=1,
        initializer_range=1.0,
        **sizes,
        **ends,
    )
    return LlamaForCausalLM(config).eval()


@pytest.fixture
def generate(model, vocabulary):
    """Gives the texts that transformers returned, and what the processor says of them."""

    def generate(processor, budget, before=(), rows=2, **options):
        output = model.generate(
            PROMPTS[:rows], logits_processor=[*before, processor], max_new_tokens=budget, **options
        )
        texts = [vocabulary.decode(row[PROMPTS.shape[1] :]) for row in output.tolist()]
        answers = processor.answers(output)
        assert [answer.text for answer in answers] == texts
        return answers

    return generate


def processor_for(source, vocabulary, **options):
    return ConstraintLogitsProcessor(compile_constraint(source, vocabulary), **options)


def wishing(vocabulary, text):
    tokens = [*vocabulary.encode(text), vocabulary.eos_token]

    def wish(input_ids, scores):
        scores[:, tokens[min(input_ids.shape[1] - PROMPTS.shape[1], len(tokens) - 1)]] = 1000
        scores[:, vocabulary.eos_token] += 500
        return scores

    return [wish]


@settings(max_examples=40)
@given(
    strategies.schemas | strategies.records, st.sampled_from([0, 1, 3, 10, 25]), st.integers(0, 99)
)
def test_answers_are_valid_under_tight_budgets(model, vocabulary, schema, slack, seed):
    try:
        constraint = compile_constraint(JsonSchema(schema), vocabulary)
    except ConstraintError:
        reject()
    torch.manual_seed(seed)
    processors = [ConstraintLogitsProcessor(constraint, top_k=8)]
    budget = constraint.min_tokens + slack
    output = model.generate(
        PROMPTS, logits_processor=processors, max_new_tokens=budget, do_sample=seed > 20
    )
    for row in output[:, PROMPTS.shape[1] :].tolist():
        assert is_valid(schema, parse_strictly(vocabulary.decode(row)))


def test_what_only_a_veto_enforces_holds_in_a_batch_and_in_later_calls(generate, vocabulary):
    processor = processor_for(JsonSchema(Tags), vocabulary)
    for budget in (18, 24):
        answers = generate(
            processor, budget, do_sample=True, temperature=5.0, num_return_sequences=3
        )
        assert len({answer.text for answer in answers}) > 2
        for answer in answers:
            tags = json.loads(answer.text)["tags"]
            assert Tags.model_validate_json(answer.text) and len(set(tags)) == len(tags)


@pytest.mark.parametrize("budget", [40, 26])
@pytest.mark.parametrize(
    ("schema", "written", "valid"),
    [
        ({"type": "string", "format": "date"}, '"March 4, 1987"', '"1987-03-04"'),
        ({"type": "string", "format": "date"}, '"Wednesday, 4 March, 1987"', '"1987-03-04"'),
        ({"type": "integer"}, "5e9", "5000000000"),
    ],
)
def test_a_value_is_respelled(generate, vocabulary, schema, written, valid, budget):
    processor = processor_for(JsonSchema(schema), vocabulary)
    assert generate(processor, budget, wishing(vocabulary, written))[0] == (valid, None, [])


def test_a_streamer_gets_a_valid_answer(generate, vocabulary):
    sent = []
    streamer = SimpleNamespace(put=lambda tokens: sent.append(tokens.tolist()), end=lambda: None)
    processor = processor_for(JsonSchema({"type": "string", "format": "date"}), vocabulary)
    wish = wishing(vocabulary, '"March 4, 1987"')
    (answer,) = generate(processor, 40, wish, rows=1, streamer=streamer)
    assert vocabulary.decode(token for (token,) in sent[1:]) == answer.text


def test_a_valid_wish_is_left_alone_and_a_bent_one_is_reported(generate, vocabulary):
    processor = processor_for(JsonSchema(int), vocabulary)
    assert generate(processor, 9, wishing(vocabulary, "1250"))[0] == ("1250", None, [])
    assert generate(processor, 2, wishing(vocabulary, "1250"))[0].text == "12"
    answer = generate(processor, 20, wishing(vocabulary, "19.99"))[0]
    assert answer.text.isdigit()
    assert [each[:3] for each in answer.overruled] == [("", "type", "19.99")]
    processor = processor_for(JsonSchema(list[str]), vocabulary)
    answer = generate(processor, 5, wishing(vocabulary, '["one two three four five"]'))[0]
    assert answer == ('["one two three"]', "/0", [])


def test_each_prompt_can_have_its_own_constraint(generate, vocabulary):
    constraint = compile_constraint(JsonSchema({"type": "string", "x-quote": True}), vocabulary)
    processor = ConstraintLogitsProcessor([constraint.quoting("red"), constraint.quoting("blue")])
    answers = generate(processor, 9, do_sample=True, num_return_sequences=2)
    assert [answer.text for answer in answers] == ['"red"', '"red"', '"blue"', '"blue"']
    with pytest.raises(ValueError, match="3 constraints for 2 prompts"):
        generate(ConstraintLogitsProcessor([constraint.quoting("red")] * 3), 9)


def test_validity_wins_over_other_processors(generate, vocabulary):
    options = {
        "min_new_tokens": 9,
        "no_repeat_ngram_size": 1,
        "do_sample": True,
        "temperature": 0.1,
    }
    for answer in generate(processor_for(Regex("7{4}"), vocabulary), 9, **options):
        assert answer.text == "7777"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"num_beams": 2}, "not beam_search"),
        ({"num_beams": 2, "do_sample": True}, "not beam_sample"),
        ({"max_time": 5.0}, "max_time"),
        ({"eos_token_id": 198}, "198, which is text"),
        ({"stopping_criteria": [MaxTimeCriteria(0)]}, "before the end"),
    ],
)
def test_what_could_break_an_answer_is_refused(generate, vocabulary, options, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        generate(processor_for(Choice(["1234", "5678"]), vocabulary), 9, **options)


def test_an_assistant_is_refused(generate, vocabulary, model):
    with pytest.raises(ValueError, match="assistant_model"):
        generate(processor_for(Regex("[0-9]{1,8}"), vocabulary), 9, assistant_model=model, rows=1)


def test_the_output_can_be_a_dict(model, vocabulary):
    processor = processor_for(Choice(["1234"]), vocabulary)
    options = {"max_new_tokens": 9, "return_dict_in_generate": True}
    output = model.generate(PROMPTS, logits_processor=[processor], **options)
    assert [answer.text for answer in processor.answers(output)] == ["1234"] * 2


def test_a_budget_below_the_shortest_answer_is_refused(generate, vocabulary):
    with pytest.raises(BudgetError):
        generate(processor_for(Choice(["1234"]), vocabulary), 3)


def test_a_class_can_write_its_own_schema():
    class Own(BaseModel):
        @classmethod
        def model_json_schema(cls):
            return {"const": {}}

    assert JsonSchema(Own).schema == {"const": {}}


def test_a_type_stands_for_its_schema():
    assert dump_source(JsonSchema(Tags)) == dump_source(JsonSchema(Tags.model_json_schema()))
    assert JsonSchema(int | None).schema == {"anyOf": [{"type": "integer"}, {"type": "null"}]}
    assert JsonSchema(Annotated[int, Field(ge=1)]).schema == {"minimum": 1, "type": "integer"}
