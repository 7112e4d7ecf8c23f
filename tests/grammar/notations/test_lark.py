import itertools
import json
import random
import re

import lark
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llguidance import LLMatcher, LLTokenizer

from logitgate_grammar import ConstraintError, LarkGrammar, compile_constraint
from tests.grammar.conftest import load
from tests.grammar.models import allowed, hostile, produces, run, wanting

PATCHES = r"""
start: "*** Begin Patch" LF edit+ "*** End Patch" LF?
edit: "*** Add File: " path LF added+
    | "*** Delete File: " path LF
    | "*** Update File: " path LF ("*** Move to: " path LF)? (marker | changed)*
path: /(.+)/
added: "+" /(.*)/ LF -> line
marker: ("@@" | "@@ " /(.+)/) LF
changed: ("+" | "-" | " ") /(.*)/ LF

%import common.LF
"""
PATCH = (
    '*** Begin Patch\n*** Add File: a.py\n+print("hi\\n")\n+\n'
    "*** Update File: b.py\n@@ def f():\n \n-    return {}\n+    return 1\n*** End Patch\n"
)
CALLS = r"""
start: (ask | add)* TEXT
TEXT: /(.|\n)*/
ask_head[lazy]: TEXT "<call"
ask: ask_head "=ask>" %json {"type": "object", "required": ["q"]} "</call>"
add_head[suffix="<call"]: TEXT
add: add_head "=add>" /[0-9]+/ "</call>"
"""
BYTES = LLTokenizer("byte")


def compiled(grammar, vocabulary):
    return compile_constraint(LarkGrammar(grammar), vocabulary)


def llguidance_accepts(grammar, text):
    matcher = LLMatcher(BYTES, LLMatcher.grammar_from_lark(grammar), log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()


def lark_accepts(parser, text):
    try:
        return parser.parse(text) is not None
    except lark.UnexpectedInput:
        return False


def check(constraint, good, bad):
    assert [
        text for text in good if not (constraint.accepts(text) and produces(constraint, text))
    ] == []
    assert [text for text in bad if constraint.accepts(text)] == []


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        (PATCHES, [PATCH, PATCH[:-1]], [PATCH.replace("+\n", "\n")]),
        ('start: "a" "" GAP "b"\nGAP: " "*', ["ab", "a  b"], ["a"]),
        ('start: "a"{2} "b"{,1} "c"{1,} d{1,2}\nd: "d"', ["aacd", "aabccdd"], ["acd", "aacddd"]),
        (
            'start: my-rule  # one\n  | MY-WORD // two\nmy-rule: "#"\nMY-WORD: "//"',
            ["#", "//"],
            [""],
        ),
        ('start: "ok"i "a".."c" /x.y/si', ["OKbX\nY"], ["okdx y"]),
        ("start: /a+ [bc] # then\n \\ d/x /e/m", ["aab de"], ["a b de"]),
        (r'start: "\u00e9\ud83e\udd89" /\x2e\pL[^\\"]/', ["é🦉.ßa"], ["é🦉xßa", "é🦉.ß\\"]),
        ('start: A\nA: /a|b/ "c" /[+?]/', ["ac+", "bc?"], ["a"]),
        ('start: A\nA: /[a-z]+/ & ~("if" | "in") | "1"', ["i", "ifs", "1"], ["if", "in", ""]),
        ('start: A\nA: "x" ~/\\d/ & /../', ["xa"], ["x1", "x٣"]),
        ('start: a "!"\na[capture, lazy]: /.*;/', ["x;!"], ["x;y;!"]),
        ('start: a "!"\na[suffix=END, stop_capture="b"]: /.*/\nEND: ";"', [";!"], [";;!", "x!"]),
        ('start: %regex {"substring_words": "to be, or"}', ["be,", " be", "to be, or"], ["b"]),
        ('start: "<" A ">"\nA: %regex {"substring_chars": "abc"}', ["<>", "<bc>"], ["<ac>"]),
        ('start: %regex {"substring_chunks": ["ab", "c", "d"]}', ["abc", "cd"], ["bc", "abd"]),
        (
            '%llguidance {}\nstart: INT "," N\n%import common.INT\n%import common.NUMBER -> N',
            ["1,2.5"],
            ["1,"],
        ),
        (
            "start: A\nA: INT | ESCAPED_STRING\n%import common (INT, ESCAPED_STRING)",
            ['"a"', "12"],
            ['"a"b"'],
        ),
        (
            '%llguidance {"allow_initial_skip": false}\nstart: "a" "b"\n%ignore " "',
            ["a  b"],
            [" ab"],
        ),
        ('start: "a::=b"\nunused: missing', ["a::=b"], [""]),
        (
            CALLS,
            ["a < b", 'Hm.<call=ask>{"q": 1}</call>\n<call=add>12</call> Done.'],
            ["<call=ask>{}</call>", "<call=add>x</call>", "<call", "<call=add>1</call><call"],
        ),
        (
            'start: "a" sp b\n  | "!" sp c\nsp: " "\nb[suffix=","]: /.*/\nc[suffix="."]: /.*/',
            ["a x.y,", "! x,y."],
            ["a x,y,"],
        ),
    ],
)
def test_a_grammar_means_what_it_does_to_llguidance(vocabulary, grammar, good, bad):
    check(compiled(grammar, vocabulary), good, bad)
    assert [text for text in good + bad if llguidance_accepts(grammar, text)] == good


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        ('?start: "a"~2..3 b~2\n!b.2: B\nB.-1: "b"', ["aabb", "aaabb"], ["abb", "aab"]),
        ('start: "a" \\\n "b"\r\n\n  // why\n  | ["c"] "d"', ["ab", "d", "cd"], ["c"]),
        ('start: list{"a", SEP}\nlist{x, by}: x (by x)*\nSEP: ","', ["a", "a,a"], ["a,"]),
        ('start: use{two}\nuse{f}: f{"a"} f{two{"b"}}\ntwo{x}: x x', ["aabbbb"], ["aabb"]),
        (
            'start: a\na: "1"\n%extend a: "2"\nB: "x"\n%override B: "3"\n%extend a: B',
            ["1", "2", "3"],
            ["x"],
        ),
        ('start: WORD\n%extend LETTER: "é"\n%import common (WORD, LETTER)', ["thé"], ["thè"]),
        ("start: NAME\nNAME: /(?!if)/ CNAME\n%import common.CNAME\n%declare X", ["of"], ["iffy"]),
        (
            'start: "a"+\n%import common.C_COMMENT\n%ignore C_COMMENT\n%ignore " "',
            [" a/* * */a "],
            ["a/**/*/"],
        ),
        (r'start: "\x41\t\\\"\d"', ['A\t\\"\\d'], ['A\t\\"d']),
    ],
)
def test_a_grammar_means_what_it_does_to_lark(vocabulary, grammar, good, bad):
    check(compiled(grammar, vocabulary), good, bad)
    parser = lark.Lark(grammar)
    assert [text for text in good + bad if lark_accepts(parser, text)] == good


def test_ignored_text_can_be_bounded(vocabulary):
    grammar = '%llguidance {"ignore_once": true}\nstart: "a" /b?/ "c"\n%ignore / {1,2}/'
    check(compiled(grammar, vocabulary), ["a  c", "a b  c"], ["a   c"])


def test_an_escape_on_which_the_dialects_differ_has_a_warning(vocabulary):
    constraint = compiled(r'start: "a\/b"', vocabulary)
    assert constraint.shortest == r"a\/b" and r"\/ is read as two" in constraint.warnings[0]


def test_a_substring_of_a_long_text(vocabulary):
    text = " ".join(f"word{number * 7 % 501}" for number in range(300))
    constraint = compiled(f'start: "<" %regex {{"substring_words": "{text}"}} ">"', vocabulary)
    check(constraint, ["<word14 word21 word28>"], ["<word14 word28>", "<word14 wor>"])


@given(st.lists(st.sampled_from(["a", "a", "b", "ab", ""]), max_size=24))
def test_substrings_are_the_runs_of_chunks(vocabulary, chunks):
    constraint = compiled(f"start: %regex {json.dumps({'substring_chunks': chunks})}", vocabulary)
    bounds = itertools.combinations(range(len(chunks) + 1), 2)
    runs = {"", *("".join(chunks[start:end]) for start, end in bounds)}
    assert {
        run + more for run in runs for more in ("", "a", "b") if constraint.accepts(run + more)
    } == runs


def test_special_tokens(vocabulary):
    constraint = compiled('start: <file_sep> "x" <[3,6-7]>', vocabulary)
    processor = constraint.processor(5, jump=False)
    for token in (5, *vocabulary.encode("x")):
        assert processor.advance(token) == [token]
    assert list(allowed(processor, vocabulary)) == [3, 6, 7]


def test_a_named_token_with_text_ends_the_text_before_it():
    constraint = compiled('start: <think> /(.|\\n)*/ </think> ("yes" | "no")', load("smollm3"))
    check(constraint, ["<think>a < b</think>no"], ["<think></think>maybe</think>no"])


def test_a_lazy_rule_holds_the_model_to_its_call(vocabulary):
    model = wanting(vocabulary, "So <call=add>twelve</call>")
    text, _ = run(compiled(CALLS, vocabulary), model, 20)
    assert re.match("So <call=add>[0-9]+</call>", text)


@pytest.mark.parametrize(
    ("statement", "column", "words"),
    [
        ('a: "x" missing', 8, "the rule 'missing' is not defined"),
        ("a: A\nA: MISSING", 4, "the terminal 'MISSING' is not defined"),
        ('a: "x"\n%ignore WS', 9, "the terminal 'WS' is not defined"),
        ("%declare A\na: A", 4, "'A' is not defined"),
        ('a: "x"\n%override b: "y"', 11, "'b' is not defined"),
        ('a: "x"\na: "y"', 1, "defined twice"),
        ('a: A\nA: "x" A', 8, "holds itself"),
        ("a: A\nA: start", 4, "cannot be part of a terminal"),
        ("a: A\nA: %json {}", 4, "%json cannot be part of a terminal"),
        ("a[lazy]: <file_sep>", 10, "a special token cannot"),
        ('a[stop=","]: /.*/', 3, "stop= is not supported"),
        ("a[max_tokens=9]: /.*/", 3, "max_tokens= is not supported"),
        ("a[temperature=0.7]: /.*/", 3, "temperature= is not supported"),
        ("a[eager]: /.*/", 3, "'eager' is unknown"),
        ('b[lazy]: /.*;/\na: (b "x" | /.+/)*', 13, "yields to a lazy rule"),
        (r'a: "x" /(y)\1/', 8, "backreferences"),
        ("a: /^x/m", 4, "the flag 'm'"),
        ("a: /x/l", 4, "the flag 'l'"),
        ("a: /[x y]/x", 4, "the flag 'x'"),
        ('a: "ab".."z"', 4, "a range"),
        ('a: "z".."a"', 4, "out of order"),
        ('a: "x"{3,2}', 7, "out of order"),
        (r'a: "\u12"', 4, "incomplete"),
        ("a: <|missing|>", 4, "no token <|missing|>"),
        ("a: <|im_end|>", 4, "ends the answer"),
        ("a: <[^5]>", 4, "<[^...]>"),
        ("a: <[*]>", 4, "<[*]>"),
        ("a: <[100-40000]>", 4, "more than 2,048 tokens"),
        ("a: @other", 4, "other grammars"),
        ('a: %lark { start: "x" }', 4, "%lark"),
        ('a: %int_ranges {"min": 1, "max": 2}', 4, "%int_ranges"),
        ("a: b::0x0", 5, "parametric"),
        ('a: %regex {"type": "number"}', 4, "%regex takes"),
        pytest.param(f'a: %regex {{"substring_chars": "{"x" * 1501}"}}', 4, "at most", id="long"),
        ('a: %json {"type": }', 19, "not JSON"),
        ('a: %json {"const": NaN}', 4, "not finite"),
        pytest.param("a: %json " + "[" * 100_000, 4, "nested too deeply", id="deep JSON"),
        ('%llguidance {"allow_invalid_utf8": true}', 1, "allow_invalid_utf8 is not supported"),
        ('%llguidance {"fast": true}', 1, "'fast'"),
        ("%import .secret.X", 1, "`common` only"),
        ("%import common.NOPE", 16, "no terminal 'NOPE'"),
        ('t{x}: x\na: t{"x", "y"}', 4, "takes 1 arguments, not 2"),
        ('a: t{"x"}\nt{x}: x | t{t{x}}', 11, "templates are used in more than"),
        ('a: ("x"', 4, "not closed"),
        ('a: "x', 4, "not closed"),
        ("a: 'x'", 4, "double quotes"),
        ('a ::= "x"', 3, "GBNF"),
        ('myRule: "x"', 1, "lower case"),
        ('a "x"', 3, "expected ':'"),
        pytest.param("a: " + "(" * 500, 133, "nested more than", id="deep groups"),
    ],
)
def test_a_refusal_names_its_cause_and_its_place(vocabulary, statement, column, words):
    grammar = f"start: a\n{statement}"
    line = grammar.count("\n") + 1
    with pytest.raises(ConstraintError, match=re.escape(words)) as caught:
        compiled(grammar, vocabulary)
    assert (caught.value.line, caught.value.column) == (line, column)
    assert str(caught.value).startswith(f"At line {line}, column {column}: ")


def test_a_grammar_needs_a_start(vocabulary):
    with pytest.raises(ConstraintError, match="no rule named 'start'"):
        compiled('root: "x"', vocabulary)


def expressions(atoms):
    return st.recursive(
        st.sampled_from(atoms),
        lambda inner: st.one_of(
            st.builds("{} {}".format, inner, inner),
            st.builds("({} | {})".format, inner, inner),
            st.builds("({}){}".format, inner, st.sampled_from(["?", "*", "+", "~2", "~0..2"])),
        ),
        max_leaves=4,
    )


grammars = st.builds(
    'start: {}\nx: "b" | {}\nT: "a" {}\n{}'.format,
    expressions(['"a"', '"ab"', "x", "T"]),
    expressions(['"a"', "/[ab]/", "x", "start"]),
    st.sampled_from(["", '"b"+', '"a"~1..2', '["b"]']),
    st.sampled_from(["", '%ignore "c"']),
)
TEXTS = ["".join(each) for size in range(5) for each in itertools.product("ab", repeat=size)]


@given(grammars, st.randoms(use_true_random=False))
def test_random_grammars_have_the_language_that_lark_gives_them(vocabulary, grammar, chance):
    constraint = compiled(grammar, vocabulary)
    parser = lark.Lark(
        grammar, lexer="dynamic_complete", ambiguity="forest", maybe_placeholders=False
    )
    for text in [*chance.sample(TEXTS, 10), "cacb", "abc"]:
        assert constraint.accepts(text) == lark_accepts(parser, text), text
    model = hostile(vocabulary, random.Random(chance.random()))
    assert lark_accepts(parser, run(constraint, model, constraint.min_tokens + 1)[0])


PIECES = 'start a A : | & ~ ( ) [ ] { } , . .. -> ? * 2 "x" /y/ " / \\ # <a> lazy suffix = \n'
DIRECTIVES = "%json %regex %llguidance %import %ignore %extend %declare common LF {} true"


@given(st.lists(st.sampled_from(f"{PIECES} {DIRECTIVES}".split(" ")), max_size=8).map(" ".join))
def test_any_text_is_compiled_or_refused(vocabulary, text):
    try:
        constraint = compiled(f"start: {text}", vocabulary)
    except ConstraintError as error:
        assert error.line or "unsatisfiable" in str(error)
    else:
        assert constraint.accepts(constraint.shortest)


@pytest.mark.parametrize(
    ("terminal", "good", "bad"),
    [
        (r"/\/\*(.|\n)*?\*\//", ["/**/", "/* a\n* / **/"], ["/* a */ b */", "/*/"]),
        (r'"/*" /.*?/s "*/" | /--[^\n]*/', ["/*a*/", "--a--b"], ["/*a*/*/"]),
        (r'/"""(.*?)(?<!\\)(\\\\)*?"""/s', ['"""a"b"""', r'"""a\""""'], ['"""a""""', r'"""a\"""']),
        (r"/<.+?>[a-z]*/", ["<a>bc", "<>>"], ["<a>b>"]),
    ],
)
def test_a_lazy_count_ends_a_terminal_where_a_lexer_would(vocabulary, terminal, good, bad):
    constraint = compiled(f"start: A\nA: {terminal}", vocabulary)
    assert all(produces(constraint, text) for text in good)
    assert not any(map(constraint.accepts, bad))


@given(
    st.lists(st.sampled_from(["a", "b", "ab", "(a|ba)", "[ab]"]), min_size=3, max_size=3),
    st.sampled_from(["*?", "+?", "??", "{1,3}?"]),
)
def test_lazy_counts_agree_with_pythons_lexer(vocabulary, atoms, count):
    first, body, last = atoms
    pattern = f"{first}(?:{body}){count}{last}"
    constraint = compiled(f"start: /{pattern}/", vocabulary)
    for text in ("".join(t) for size in range(7) for t in itertools.product("ab", repeat=size)):
        found = re.match(pattern, text)
        assert constraint.accepts(text) == bool(found and found[0] == text), (pattern, text)
