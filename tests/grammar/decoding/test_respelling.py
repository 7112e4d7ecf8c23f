"""The model writes a value as it would, and the answer gets a valid spelling of the same value."""

import json
import random
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from logitgate_grammar import (
    Concatenation,
    ConstraintError,
    Input,
    JsonSchema,
    Named,
    Regex,
    Respelling,
    Text,
    compile_constraint,
)
from logitgate_grammar.arguments.transcriber import Transcriber
from logitgate_grammar.sources import BareJson, TaggedJson
from tests.grammar import strategies
from tests.grammar.models import allowed, hostile, is_valid, parse_strictly

TEXT, INTEGER, NUMBER = ({"type": kind} for kind in ("string", "integer", "number"))
DATE, MOMENT, TIME = (TEXT | {"format": name} for name in ("date", "date-time", "time"))
SMALL = INTEGER | {"minimum": 0, "maximum": 1000}
TAGS = {"before_key": "<parameter=", "before_string": ">\n", "closers": ("\n</parameter>",)}
TAGS["after_member"] = "\n"


def holding(value, required=("a", "b")):
    members = {"a": value, "b": {"type": "boolean"}}
    schema = {"type": "object", "properties": members, "required": [*required]}
    return JsonSchema(schema, extra_keys=False)


def nullable(schema):
    return {"anyOf": [schema, {"type": "null"}]}


def pattern(text):
    return TEXT | {"pattern": text}


class Follower:
    """Keeps a processor's history, and checks that its edits and holds give the answer."""

    def __init__(self, constraint, budget, room, text="", resolves=True, **options):
        self.vocabulary, self._budget, self._room = constraint.vocabulary, budget, room
        respelling = Respelling(room, Input([text]), resolves)
        self.processor = constraint.processor(budget, mend=True, respelling=respelling, **options)
        self.history, self._released = self.processor.start(), []
        self._edits, self.declined = [], []

    def advance(self, token, wanted):
        assert token in allowed(self.processor, self.vocabulary)
        step = self.processor.step(token, wanted)
        self.history += step.tokens
        self._edits += step.edits
        self.declined += step.declined
        answer = self.processor.answer
        assert answer[: len(self._released)] == self._released, "a stream has sent them"
        self._released = answer[: step.hold]

    @property
    def text(self):
        edited, read = [], 0
        for at, keep, tokens, _ in self._edits:
            edited, read = (edited + self.history[read:at])[:keep] + tokens, at
        assert edited + self.history[read:-1] == self.processor.answer
        assert len(self.processor.answer) <= self._budget and len(self.history) <= self._room + 1
        return self.vocabulary.decode(self.processor.answer)

    @property
    def reports(self):
        return [conflict[:3] for conflict in self.processor.conflicts]


def write(constraint, script, text=None, rng=None, again="", **options):
    """With a model that writes `script`, or `again` once its history has left that.

    Its tokens are the longest that fit, or any under `rng`. By default the input is the script.
    """
    run = Follower(constraint, 100, 300, script if text is None else text, **options)
    tokens = {piece: token for token, piece in enumerate(run.vocabulary.pieces)}
    while not run.processor.finished:
        history = b"".join(run.vocabulary.pieces[token] for token in run.history)
        goal = next((s for s in map(str.encode, (script, again)) if s.startswith(history)), b"")
        rest = goal[len(history) :]
        wishes = [tokens[rest[:n]] for n in range(min(len(rest), 12), 0, -1) if rest[:n] in tokens]
        if rng:
            rng.shuffle(wishes)
        wishes += [run.vocabulary.eos_token] * (goal == history)
        permitted = allowed(run.processor, run.vocabulary)
        ranked = [*wishes, run.processor._progress.way_out(), int(permitted[0])]
        token = next(each for each in ranked if each in permitted)
        run.advance(token, wishes[0] if wishes else token)
    return run


def write_member(vocabulary, value, said, required=("a", "b"), **options):
    constraint = compile_constraint(holding(value, required), vocabulary)
    return write(constraint, f'{{"a": {said}, "b": true}}', **options)


@pytest.mark.parametrize("jump", [True, False])
@pytest.mark.parametrize(
    ("value", "said", "meant"),
    [
        (DATE, '"March 4, 1987"', "1987-03-04"),
        (DATE, '"25/12/2018"', "2018-12-25"),
        (DATE, '"12/25/2018"', "2018-12-25"),
        (DATE, '"25-12-18"', "2018-12-25"),
        (DATE, '"2018/3/4"', "2018-03-04"),
        (DATE, '"Tuesday, 25th Dec 2018"', "2018-12-25"),
        (DATE, '"2018-12-25T10:00:00Z"', "2018-12-25"),
        (DATE, '"2018年12月25日"', "2018-12-25"),
        (MOMENT, '"25 Dec 2018 3:30 pm UTC"', "2018-12-25T15:30:00Z"),
        (MOMENT, '"2018-12-25 15:30 GMT+2"', "2018-12-25T15:30:00+02:00"),
        (TIME, '"3:30 pm +01:00"', "15:30:00+01:00"),
        (pattern(r"^\d\d:\d\d$"), '"3:30 PM"', "15:30"),
        (pattern(r"^\d{4}-\d\d-\d\d$"), '"May 5, 2020"', "2020-05-05"),
        (INTEGER, "02134", 2134),
        (INTEGER, "48,300", 48300),
        (INTEGER, "1,234,567", 1234567),
        (INTEGER, "20.00", 20),
        (INTEGER, '"12"', 12),
        (INTEGER, '"12 years"', 12),
        (INTEGER, "1e3", 1000),
        (NUMBER, "12,50", 12.5),
        (NUMBER, "1.234,56", 1234.56),
        (NUMBER, "$1,250.75", 1250.75),
        (NUMBER, '"RM 9.00"', 9),
        (NUMBER, ".5", 0.5),
        (NUMBER | {"minimum": 0, "maximum": 1}, "5e-5", 0.00005),
        (pattern("^[A-Z]{3}-[0-9]{4}$"), '"gkb-8378"', "GKB-8378"),
        (pattern(r"^\d{10}$"), '"(479) 209-8845"', "4792098845"),
        (pattern(r"^\d{3}-\d{4}$"), '"555 1234"', "555-1234"),
        (pattern(r"^\d+\.\d\d$"), '"$12.5"', "12.50"),
        (TEXT, r'"Malm\u00f6"', "Malmö"),
        (TEXT, r'"\ud83e\udd89 a\/b"', "🦉 a/b"),
        (TEXT, r'"\u4e2d\u6587"', "中文"),
        (TEXT, r'"C:\Data\Work\list.txt"', r"C:\Data\Work\list.txt"),
        (TEXT, r'"C:\temp\new files\bin"', r"C:\temp\new files\bin"),
        (TEXT, r'"C:\\temp\\new"', r"C:\temp\new"),
        (TEXT, r'"Match \d\t here\nor not"', "Match \\d\\t here\nor not"),
        (TEXT, '"Click the "Save" button"', 'Click the "Save" button'),
        (TEXT, '"He said "no", twice"', 'He said "no", twice'),
        (TEXT, '"a 5" nail"', 'a 5" nail'),
        (TEXT, '"It ends so "', "It ends so "),
        (nullable(INTEGER), "None", None),
    ],
)
def test_another_spelling_is_no_conflict(any_vocabulary, value, said, meant, jump):
    for resolves in (True, False):
        run = write_member(any_vocabulary, value, said, jump=jump, resolves=resolves)
        assert (json.loads(run.text), run.reports) == ({"a": meant, "b": True}, [])


@pytest.mark.parametrize(
    ("value", "said", "again", "meant"),
    [
        ({"enum": ["card", "cash"]}, '"Card"', '"card"', "card"),
        ({"enum": ["in_stock", "in_transit"]}, '"in transit"', '"in_transit"', "in_transit"),
    ],
)
def test_the_model_sees_the_letter_case_that_fits(any_vocabulary, value, said, again, meant):
    run = write_member(any_vocabulary, value, said, again=f'{{"a": {again}, "b": true}}')
    assert (json.loads(run.text)["a"], run.reports) == (meant, [])


@pytest.mark.parametrize("jump", [True, False])
@pytest.mark.parametrize(
    ("value", "said", "keyword"),
    [
        (SMALL, "1250", "maximum"),
        (SMALL, "1,250", "maximum"),
        (SMALL, '"1250"', "maximum"),
        (SMALL, "-40", "minimum"),
        (INTEGER | {"minimum": 18}, "2", "minimum"),
        (INTEGER, "19.99", "type"),
        (INTEGER, '"2 million"', "type"),
        (INTEGER | {"multipleOf": 5}, "12", "multipleOf"),
        (pattern(r"^\d{5}$"), '"4430741"', "pattern"),
        (pattern(r"^\d+$"), '"19.99"', "pattern"),
        (pattern(r"^\d+$"), '"100-200"', "pattern"),
        (TEXT | {"maxLength": 5}, '"4430741"', "maxLength"),
        (DATE, '"March 4"', "format"),
        (DATE, '"31/02/2018"', "format"),
        (MOMENT, '"4 May 2020 3 pm CST"', "format"),
    ],
)
def test_a_value_of_the_input_never_becomes_another(any_vocabulary, value, said, keyword, jump):
    report = [("/a", keyword, said.strip('"'))]
    run = write_member(any_vocabulary, nullable(value), said, jump=jump)
    assert (json.loads(run.text), run.reports) == ({"a": None, "b": True}, report)
    run = write_member(any_vocabulary, value, said, required=["b"], jump=jump)
    assert ("a" in json.loads(run.text), run.reports, run.declined) == (False, report, [])
    run = write_member(any_vocabulary, value, said, jump=jump)
    assert [conflict[:3] for conflict in run.declined] == run.reports == report
    run = write_member(any_vocabulary, nullable(value), said, jump=jump, resolves=False)
    assert (run.reports, run.declined) == (report, [])


def test_a_value_that_was_made_up_is_chosen_again(vocabulary):
    rating = INTEGER | {"minimum": 1, "maximum": 5}
    for second in "15":
        again = f'{{"a": 10, "a": {second}, "b": true}}'
        run = write_member(vocabulary, rating, "10", text="Rate it, 3 times.", again=again)
        assert json.loads(run.text)["a"] == 5 if second == "5" else json.loads(run.text)["a"] != 1
        assert (run.reports, run.declined) == ([("/a", "maximum", "10")], [])


@pytest.mark.parametrize(
    ("value", "said"), [(SMALL, '"unknown"'), (SMALL, '""'), (DATE, '"N/A"'), (DATE, '""')]
)
def test_no_value_becomes_null_or_no_key(vocabulary, value, said):
    assert json.loads(write_member(vocabulary, nullable(value), said, text="").text)["a"] is None
    assert "a" not in json.loads(write_member(vocabulary, value, said, ["b"], text="").text)
    run = write_member(vocabulary, value, said, text="")
    assert (len(run.reports), run.declined) == (1, [])


def test_a_label_outside_an_enum_becomes_null_where_that_is_allowed(vocabulary):
    cities = {"enum": ["London", "Paris", None]}
    run = write_member(vocabulary, cities, '"Lisbon"')
    assert (json.loads(run.text)["a"], run.reports) == (None, [("/a", "enum", "Lisbon")])


@pytest.mark.parametrize("meant", ["2018-03-04", "2018-04-03"])
def test_the_model_picks_between_two_readings(any_vocabulary, meant):
    again = f'{{"a": "03/04/2018", "a": "{meant}", "b": true}}'
    run = write_member(any_vocabulary, DATE, '"03/04/2018"', again=again)
    assert (json.loads(run.text)["a"], run.reports) == (meant, [("/a", "format", "03/04/2018")])


def test_a_time_zone_that_was_filled_in_is_reported(vocabulary):
    run = write_member(vocabulary, MOMENT, '"2018-12-25T15:30:00"')
    assert (json.loads(run.text)["a"], len(run.reports)) == ("2018-12-25T15:30:00Z", 1)


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("Bees make honey. They also pollinate orchards.", "Bees make honey."),
        ("The committee postponed, for now, everything", "The committee postponed"),
        ("Dr. Who postponed the infrastructure", "Dr. Who postponed the"),
    ],
)
def test_a_long_text_ends_with_a_whole_sentence_or_word(any_vocabulary, said, kept):
    run = write_member(any_vocabulary, TEXT | {"maxLength": 27}, json.dumps(said))
    assert (json.loads(run.text)["a"], run.reports[0][1]) == (kept, "maxLength")


@pytest.mark.parametrize(
    ("value", "said", "required", "meant"),
    [
        (DATE, "March 4, 1987", "ab", {"a": "1987-03-04"}),
        (INTEGER, "48,300", "ab", {"a": 48300}),
        (INTEGER, "02134", "ab", {"a": 2134}),
        (nullable(SMALL), "1250", "ab", {"a": None}),
        (nullable(INTEGER), "", "ab", {"a": None}),
        (INTEGER, "", "b", {}),
    ],
)
def test_arguments_in_tags_are_respelled(vocabulary, value, said, required, meant):
    source = TaggedJson(holding(value, required), **TAGS)
    script = f"<parameter=a>\n{said}\n</parameter>\n<parameter=b>\ntrue\n</parameter>\n"
    assert transcribed(source, write(compile_constraint(source, vocabulary), script)) == meant | {
        "b": True
    }


@pytest.mark.parametrize(
    ("value", "said", "meant"),
    [
        (DATE, "|March 4, 1987|", "1987-03-04"),
        (INTEGER, "20.00", 20),
        (nullable(SMALL), "1250", None),
    ],
)
def test_arguments_with_bare_keys_are_respelled(vocabulary, value, said, meant):
    source = BareJson(holding(value), quote="|")
    run = write(compile_constraint(source, vocabulary), f"{{a:{said},b:true}}")
    assert transcribed(source, run) == {"a": meant, "b": True}


def transcribed(source, run):
    transcriber = Transcriber(source, run.vocabulary)
    return json.loads(transcriber.read(run.text) + transcriber.finish())


@pytest.mark.parametrize(
    ("slot", "said", "meant"),
    [
        (Regex(r"\d{4}-\d\d-\d\d"), "March 4, 1987", "1987-03-04"),
        (Regex(r"\d+"), "48,300", "48300"),
        (JsonSchema(INTEGER), "02134", "2134"),
        (JsonSchema(DATE), '"25/12/2018"', '"2018-12-25"'),
    ],
)
def test_a_slot_is_respelled(vocabulary, slot, said, meant):
    source = Concatenation([Named(Text("Is:"), "text"), Named(slot, "slot"), Text(" or so")])
    constraint = compile_constraint(source, vocabulary)
    run = write(constraint, f"Is:{said} or so")
    assert (run.text, run.reports) == (f"Is:{meant} or so", [])
    assert sum(span.length for span in run.processor._progress.spans) == len(run.text)


def test_numbers_in_a_list_are_not_joined(vocabulary):
    constraint = compile_constraint(JsonSchema({"items": INTEGER, "type": "array"}), vocabulary)
    assert json.loads(write(constraint, "[100, 200]", "Of 100,200").text) == [100, 200]


@pytest.mark.parametrize("wish", [" The", "\n", ".", "7", '"', "\\", ",", " -", "X"])
@pytest.mark.parametrize(
    "source",
    [Regex("[a-z0-9]{0,10}"), Regex(r"\d+"), holding(SMALL, "b"), holding(DATE), holding(TEXT)],
)
def test_a_model_that_insists_still_gets_to_the_end(vocabulary, source, wish):
    constraint = compile_constraint(source, vocabulary)
    run, (wanted,) = Follower(constraint, 30, 90, '7,7 "7" C:\\'), vocabulary.encode(wish)
    for _ in range(400):
        if not run.processor.finished:
            permitted = allowed(run.processor, vocabulary)
            is_free = wanted in permitted and len(run.history) > 2
            run.advance(wanted if is_free else int(permitted[-1]), wanted)
    assert run.processor.finished and constraint.accepts(run.text)


DATE_STYLES = ["{:%B %-d, %Y}", "{:%-d %B %Y}", "{:%a, %d %b %Y}", "{:%Y/%m/%d}", "{:%d-%b-%Y}"]
DATE_STYLES += ["{:%Y-%m-%d}", "{:%Y%m%d}"]
NUMBER_STYLES = ["{}", "{:,}", '"{:,}"', "${:,}", '"{} euros"', "0{}", "{:.4f}"]
dates = st.builds(
    lambda day, style: (DATE, f'"{style.format(day)}"', day.isoformat()),
    st.dates(date(1900, 1, 1), date(2199, 1, 1)),
    st.sampled_from(DATE_STYLES),
)
numbers = st.builds(
    lambda number, style: (NUMBER if number % 1 else INTEGER, style.format(number), float(number)),
    st.integers(1, 10**9).map(Decimal) | st.decimals(1, 10**6, places=2),
    st.sampled_from(NUMBER_STYLES),
)
texts = st.builds(
    lambda text, is_ascii: (TEXT, json.dumps(text, ensure_ascii=is_ascii), text),
    st.text('aé🦉 "\\/\n,}', max_size=10),
    st.booleans(),
)


@given(dates | numbers | texts, st.booleans(), st.integers(0, 2**32))
def test_any_spelling_in_any_tokens_comes_back_as_its_value(vocabulary, case, jump, seed):
    value, said, meant = case
    run = write_member(vocabulary, value, said, rng=random.Random(seed), jump=jump)
    assert (json.loads(run.text)["a"], run.reports) == (meant, [])


respellable = st.sampled_from([DATE, MOMENT, SMALL, TEXT | {"maxLength": 9}, pattern(r"^\d{3}$")])
holders = st.builds(
    lambda value, is_nullable, required: (
        holding(nullable(value) if is_nullable else value, required).schema
    ),
    respellable,
    st.booleans(),
    st.sampled_from(["ab", "b", "a", ""]),
)


@given(
    strategies.schemas | holders | holders.map(lambda item: {"type": "array", "items": item}),
    st.sampled_from(["spaced", "compact", "indented"]),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_no_detour_can_break_the_guarantee(vocabulary, schema, layout, jump, seed):
    try:
        constraint = compile_constraint(JsonSchema(schema, layout), vocabulary)
    except ConstraintError:
        reject()
    chance = random.Random(seed)
    budget = constraint.min_tokens + chance.choice([0, 3, 12, 40])
    room = budget + chance.choice([0, 5, 12, 100])
    run = Follower(constraint, budget, room, '1,2 -7 C:\\t a" b 1250', jump=jump)
    said = ['"', '",', '"}', " -", ' "', ",", "1250", "3/4/2018", "\\u00", "\\", " so. It", " null"]
    choose, wishes = hostile(vocabulary, chance), []
    for _ in range(8 * room + 8):
        if not run.processor.finished:
            permitted = allowed(run.processor, vocabulary)
            token = int(choose(permitted, ""))
            wishes = wishes or chance.choice([[token], vocabulary.encode(chance.choice(said))])
            wanted, *wishes = wishes
            run.advance(wanted if wanted in permitted else token, wanted)
    assert run.processor.finished
    assert is_valid(schema, parse_strictly(run.text))


def test_a_jump_hides_no_word_where_a_number_is_due_whatever_else_the_input_has(vocabulary):
    count = {"type": "integer", "minimum": 0}
    schema = {
        "properties": {"order": count, "count": count},
        "required": ["order"],
        "type": "object",
    }
    constraint = compile_constraint(JsonSchema(schema, extra_keys=False), vocabulary)
    run = write(constraint, '{"order": 41, "count": "unknown"}', text="Order 41 has no count.")
    assert (run.text, run.reports) == ('{"order": 41}', [("/count", "type", "unknown")])


@pytest.mark.parametrize("jump", [True, False])
def test_a_model_that_insists_gets_one_second_try(vocabulary, jump):
    schema = {
        "properties": {"n": {"type": "integer", "minimum": 1}},
        "required": ["n"],
        "type": "object",
    }
    constraint = compile_constraint(JsonSchema(schema, extra_keys=False), vocabulary)
    run = write(constraint, "{" + '"n": "urgent", ' * 9, jump=jump)
    assert vocabulary.decode(run.history).count('"n"') == 2
    assert json.loads(run.text)["n"] >= 1


def test_a_token_that_the_caller_has_raised_is_not_set_aside(vocabulary):
    constraint = compile_constraint(JsonSchema(pattern("^[a-z]+$")), vocabulary)
    (raised,), (wanted,) = vocabulary.encode("a"), vocabulary.encode("Hello")
    processor = constraint.processor(20, respelling=Respelling(99, Input(), bias={raised: 5}))
    processor.start()
    assert processor.advance(raised, wanted) == [raised]
