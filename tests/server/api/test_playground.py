"""The playground in headless Chromium, on the scripted engine."""

import json
import os
import re
import subprocess
import sys
import threading

import pytest
from playwright.sync_api import expect

from logitgate.errors import EngineError
from logitgate_grammar import Regex
from logitgate_grammar.sources import load_source
from tests.server.helpers import STORY, wait_until

pytestmark = pytest.mark.extra

AWKWARD = "it's \"$HOME\" `id` \\n \\ !! ''' ü🦉 {x} %s\n\tnext"
STALE = "The constraint has changed since this run. Run it again."
STORAGE_KEY = "logitgate.playground"
MINE = {"prompt": "Mine 🦉", "kind": "regex", "source": "mine+", "max_tokens": "33"}


@pytest.fixture
def visit(browser):
    """Opens a server's playground. Script errors and requests to elsewhere fail the test."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    faults = []

    def visit(client, first_script=""):
        url, page = str(client.http.base_url), context.new_page()
        page.add_init_script(first_script)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        page.goto(url)
        return page

    yield visit
    context.close()
    assert faults == []


@pytest.fixture
def page(client, visit):
    page = visit(client)
    expect(page.locator("#verdict")).to_contain_text("Valid.")
    return page


def write(page, notation, text):
    page.get_by_role("radio", name=notation).check()
    page.get_by_label("Constraint", exact=True).fill(text)


def run(page, outcome="Complete and valid."):
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#outcome")).to_contain_text(outcome)
    expect(page.get_by_role("button", name="Run")).to_be_visible()
    return page.locator("#answer").text_content()


def write_mine(page):
    page.get_by_label("Prompt", exact=True).fill(MINE["prompt"])
    write(page, "Regex", MINE["source"])
    page.get_by_label("Max tokens").fill(MINE["max_tokens"])


def pick(page, title):
    page.get_by_label("Example").select_option(label=title)


def form_of(page):
    return page.locator("#request").evaluate("form => Object.fromEntries(new FormData(form))")


def record(**properties):
    return json.dumps({"type": "object", "properties": properties, "required": [*properties]})


def gauges(page, name):
    """Each row's label, the length of its bar, and its figure."""
    read = "({children: [a, b, c]}) => [a.textContent, +b.value.toFixed(2), c.textContent]"
    return page.locator(f"#{name} li").evaluate_all(f"rows => rows.map({read})")


def copied_code(page):
    """Runs the code in each language, and yields what it printed."""
    for language, runner in (("curl", "sh"), ("Python", sys.executable)):
        page.get_by_role("radio", name=language).check()
        page.get_by_role("button", name="Copy").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        code = page.evaluate("navigator.clipboard.readText()")
        assert "secret" not in code
        env = {**os.environ, "API_KEY": "secret", "no_proxy": "*"}
        yield subprocess.check_output([runner, "-c", code], env=env, text=True)


def text_from(page, origin):
    return "".join(page.locator(f"#answer .{origin}").all_text_contents())


def test_only_the_pages_own_files_are_served(client):
    assert "default-src 'none'" in client.http.get("/").headers["content-security-policy"]
    assert client.http.get("/playground/main.js").headers["content-type"].startswith("text/java")
    for name in ("nothing.js", "..%2Fplayground.py", "%2E%2E"):
        assert client.http.get(f"/playground/{name}").status_code == 404


def test_every_example_compiles_and_runs(page):
    examples = page.get_by_label("Example")
    expect(examples.locator("#named option", has_text="sql-select")).to_be_attached()
    for title in examples.locator("optgroup option").all_text_contents():
        pick(page, title)
        assert run(page, "likeliest" if title.startswith("Decide") else "Complete and valid.")


def test_a_named_constraint_goes_by_name_until_it_is_edited(page):
    pick(page, "service-config")
    page.reload()
    expect(page.locator("#snippet")).to_contain_text('"constraint": "service-config"')
    editor = page.get_by_label("Constraint", exact=True)
    schema = json.loads(editor.input_value())
    assert json.loads(run(page)).keys() >= set(schema["required"])
    editor.fill(json.dumps({**schema, "title": "Edited"}))
    expect(page.locator("#snippet")).to_contain_text('"title": "Edited"')


def test_tokens_are_coloured_by_origin_and_counted(page, engine):
    engine.script = "7 and then comes 8"
    write(page, "Regex", r"\d and then comes \d")
    assert run(page) == engine.script
    assert text_from(page, "jump").startswith(" and then comes")
    assert text_from(page, "model").replace(" ", "") == "78"
    jumped, tokens = (page.locator(f"#answer {each}").count() for each in (".jump", "span"))
    expect(page.locator("#tokens")).to_have_text(str(tokens))
    expect(page.locator("#saved")).to_have_text(f"{jumped} ({round(100 * jumped / tokens)}%)")
    assert float(page.locator("#speed").text_content()) > 0

    page.get_by_label("Jump forward").uncheck()
    assert run(page) == text_from(page, "model") == engine.script
    expect(page.locator("#saved")).to_have_text("0 (0%)")


def test_the_budget_closes_or_cuts_off(page, engine):
    engine.script = '{"title": "' + "very " * 50
    write(page, "JSON Schema", json.dumps(STORY))
    page.get_by_label("Max tokens").fill("20")
    assert json.loads(run(page, "stepped in at /title"))["title"].startswith("very very")
    assert text_from(page, "budget")
    page.get_by_label("At the limit").select_option("Cut off")
    assert run(page, "Cut off").endswith("very")
    page.get_by_label("At the limit").select_option("Close")
    page.get_by_label("Max tokens").fill("2")
    assert run(page, "The shortest valid answer takes") == ""


def test_model_text_stays_text(page, engine):
    engine.script = '<img src=x onerror="document.title=1"><b>🦉&amp;</b>'
    write(page, "Choice", f"{engine.script}\n<i>other</i>")
    expect(page.locator("#verdict")).to_contain_text("<i>other</i>")
    assert run(page) == engine.script
    assert page.locator("main img, main i, #answer b").count() == 0


@pytest.mark.parametrize(
    ("notation", "text", "place", "marked"),
    [
        ("JSON Schema", '{\n  "type": "object"\n  "x": 1\n}', (3, 3), '"'),
        ("JSON Schema", '{"title": "🦉", "pattern": "\\d"}', (1, 28), "\\"),
        (
            "JSON Schema",
            '{"properties": {\n  "a": {},\n  "a/b~": {"anyOf": [{},\n {"type": "strng"}]}}}',
            (4, 3),
            '"type": "strng"',
        ),
        ("GBNF", 'root ::= a\na ::= "🦉" missing', (2, 11), "missing"),
        ("Regex", "🦉a**", (1, 4), "*"),
    ],
)
def test_a_fault_is_shown_at_its_place(page, notation, text, place, marked):
    write(page, notation, text)
    page.get_by_role("button", name="Line {}, column {}".format(*place)).click()
    assert page.locator("mark").text_content() == marked
    editor = page.get_by_label("Constraint", exact=True)
    expect(editor).to_be_focused()
    assert editor.evaluate("area => area.value.slice(area.selectionStart)").startswith(marked)
    editor.fill({"JSON Schema": "{}", "GBNF": 'root ::= "a"', "Regex": "a"}[notation])
    expect(page.locator("#verdict")).to_contain_text("Valid.")
    assert page.locator("mark").count() == 0


def test_a_warning_is_shown(page):
    write(page, "JSON Schema", '{"type": "string", "format": "shoe-size"}')
    expect(page.locator("#verdict .warning")).to_contain_text("shoe-size")


def test_a_replys_warnings_are_shown_until_the_next_run(page):
    write(page, "JSON Schema", '{"type": "string", "format": "shoe-size"}')
    run(page)
    (warning,) = page.locator("#result li.warning").all_inner_texts()
    assert "shoe-size" in warning
    write(page, "Choice", "yes")
    run(page)
    expect(page.get_by_role("heading", name="Warnings")).to_be_hidden()


def test_a_constraint_that_the_server_would_take_for_absent_is_a_fault(page, engine):
    for notation, text in [("GBNF", ""), ("Lark", " \n\x1f"), ("JSON Schema", "null")]:
        write(page, notation, text)
        assert run(page, "Fix the constraint first.") == ""
        expect(page.get_by_role("button", name="Copy")).to_be_disabled()
    assert not engine.jobs


def test_a_schema_keeps_its_order_and_its_numbers(page):
    properties = '"b": {"const": 18446744073709551617}, "1": {"const": null}'
    closed = '"required": ["b", "1"], "additionalProperties": false'
    write(page, "JSON Schema", f'{{"type": "object", "properties": {{{properties}}}, {closed}}}')
    assert run(page) == '{"b": 18446744073709551617, "1": null}'


@pytest.mark.parametrize("chat", [True, False], ids=["chat", "completion"])
def test_copied_code_sends_the_same_request(client_with, visit, engine, chat):
    page = visit(client_with(api_keys="secret"))
    page.get_by_label("API key").fill("secret")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("Valid.")
    page.get_by_label("Prompt", exact=True).fill(AWKWARD)
    page.get_by_label("Chat template").set_checked(chat)
    write(page, "JSON Schema", json.dumps({"enum": [AWKWARD, True, None, 2**64 + 1]}))
    run(page)
    (job,) = engine.jobs
    assert AWKWARD in engine.prompt

    engine.jobs.clear()
    for _ in copied_code(page):
        again = engine.jobs.pop()
        assert (again.prompt, again.sampling) == (job.prompt, job.sampling)
        assert again.spec.source_text == job.spec.source_text


def test_the_page_asks_for_a_key_and_sends_it_but_never_stores_it(client_with, visit):
    page = visit(client_with(api_keys="secret"))
    key = page.get_by_label("API key")
    expect(key).to_be_focused()
    key.fill("wrong")
    key.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("refused")
    key.fill("secret")
    key.press("Enter")
    expect(key).to_be_hidden()
    write(page, "Choice", "yes\nno")
    assert run(page) in ("yes", "no")

    traces = "JSON.stringify([localStorage, sessionStorage, document.cookie, history.state])"
    assert "yes" in page.evaluate(traces)
    assert "secret" not in page.evaluate(traces) + page.url + key.input_value()
    page.reload()
    expect(page.get_by_role("alert")).to_have_text("This server needs one.")


def test_a_double_press_runs_and_a_later_one_stops(page, engine):
    engine.script, engine.stalls = "one two three", True
    write(page, "Regex", "[a-z ]+")
    button = page.locator("#run")
    button.evaluate("button => { button.click(); button.click(); }")  # two taps, each counted as 1
    expect(page.locator("#answer")).to_have_text("one")
    page.wait_for_timeout(500)
    assert (button.text_content(), engine.running) == ("Stop", 1)

    button.dblclick(delay=50)
    expect(page.locator("#outcome")).to_contain_text("Stopped")
    wait_until(lambda: engine.running == 0)
    assert (button.text_content(), len(engine.jobs)) == ("Run", 1)

    button.dblclick()
    expect(page.locator("#answer")).to_have_text("one")
    assert (button.text_content(), len(engine.jobs)) == ("Stop", 2)


def test_a_failure_is_told(page, engine):
    engine.script, engine.failure = "one two three", EngineError("The engine tripped.")
    write(page, "Regex", "[a-z ]+")
    assert run(page, "The engine tripped.") == "one"


def test_the_keyboard_is_enough(page, engine):
    page.get_by_label("Prompt", exact=True).focus()
    for key in ("Tab", *["ArrowLeft"] * 3, "Tab", "Control+a"):
        page.keyboard.press(key)
    page.keyboard.type("[ab]c")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#answer")).to_have_text(re.compile("^[ab]c$"))
    assert load_source(engine.jobs[-1].spec.source_text) == Regex("[ab]c")


def test_run_brings_the_result_into_view_on_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 667})
    write(page, "Choice", "yes\nno")
    page.locator("#run").evaluate("button => button.scrollIntoView(false)")
    expect(page.locator("#answer")).not_to_be_in_viewport()
    run(page)
    for part in ("#run", "#answer", "#outcome", "#confidence"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_long_result_leaves_run_in_its_place_on_a_desktop(page, engine):
    engine.script = json.dumps([1] * 40)
    write(page, "JSON Schema", '{"type": "array"}')
    before = page.locator("#run").bounding_box()
    run(page)
    assert len(gauges(page, "confidence")) == 40
    assert page.locator("#run").bounding_box() == pytest.approx(before, abs=2)


# The user's work


def test_work_survives_a_reload_and_back_and_starts_a_new_tab(page, client, visit):
    write(page, "GBNF", 'root ::= "a"')
    write_mine(page)
    page.get_by_label("Temperature").fill("0.5")
    page.get_by_label("At the limit").select_option("Cut off")
    page.get_by_label("Jump forward").uncheck()
    before = form_of(page)

    other = visit(client)
    assert form_of(other) == before
    write(other, "Choice", "Another tab's")

    page.reload()
    assert form_of(page) == before
    page.goto(f"{page.url}playground/icon.svg")
    page.go_back()
    expect(page.locator("#verdict")).to_contain_text("Valid.")
    assert form_of(page) == before
    page.get_by_role("radio", name="GBNF").check()
    assert form_of(page)["source"] == 'root ::= "a"'


def test_a_page_that_back_wakes_from_the_cache_takes_up_the_later_work(page):
    # Playwright cannot drive a page out of the back/forward cache, so this plays the cache's part.
    write_mine(page)
    later = page.evaluate("key => sessionStorage[key]", STORAGE_KEY)
    write(page, "Choice", "earlier")
    page.evaluate("([key, text]) => sessionStorage[key] = text", [STORAGE_KEY, later])
    wake = "dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))"
    page.evaluate(wake)
    assert form_of(page).items() >= MINE.items()

    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('Full'); }; }")
    write(page, "Regex", "unsaved")
    page.evaluate(wake)
    assert form_of(page)["source"] == "unsaved"


def test_neither_picking_nor_editing_an_example_destroys_work(page):
    write_mine(page)
    pick(page, "Extract a phone number")
    original = form_of(page)
    assert original["source"].startswith("The number to call")
    write(page, "Regex", "edited")
    pick(page, "Label a review")
    page.reload()
    assert form_of(page)["kind"] == "choice"

    pick(page, "Extract a phone number (edited)")
    assert form_of(page) == original | {"source": "edited"}
    page.get_by_role("button", name="Reset").click()
    assert form_of(page) == original
    expect(page.get_by_label("Example")).to_be_focused()
    pick(page, "Your own")
    assert form_of(page).items() >= MINE.items()
    expect(page.get_by_role("button", name="Reset")).to_be_hidden()


def kept_prompts(page):
    """Of the user's own work and of the edited examples, by their labels."""
    prompts = {}
    for label in page.locator("#example option").all_text_contents():
        if re.search("Your own|edited", label):
            pick(page, label)
            prompts[label] = form_of(page)["prompt"]
    return prompts


def test_an_older_tab_erases_nothing_that_another_has_saved(page, client, visit):
    other = visit(client)
    write_mine(other)
    pick(other, "Label a review")
    other.get_by_label("Prompt", exact=True).fill("A review")
    other.close()
    saved = {"Your own": MINE["prompt"], "Label a review (edited)": "A review"}

    pick(page, "Extract a phone number")
    assert kept_prompts(visit(client)) == saved
    page.get_by_label("Prompt", exact=True).fill("A number")
    assert kept_prompts(visit(client)) == saved | {"Extract a phone number (edited)": "A number"}
    page.get_by_role("button", name="Reset").click()
    assert kept_prompts(visit(client)) == saved


def test_two_tabs_that_change_the_same_work_keep_both_versions(page, client, visit):
    write_mine(page)
    other = visit(client)
    for text in ("one", "two"):
        other.get_by_label("Prompt", exact=True).fill(f"Other {text}")
        page.get_by_label("Prompt", exact=True).fill(f"First {text}")
    assert kept_prompts(visit(client)) == {"Your own": "Other two", "Your own 2": "First two"}


def test_reset_discards_only_the_edits_that_are_shown(page, client, visit):
    write_mine(page)
    pick(page, "Label a review")
    page.get_by_label("Prompt", exact=True).fill("Earlier")
    visit(client).get_by_label("Prompt", exact=True).fill("Later")
    page.get_by_role("button", name="Reset").click()
    assert kept_prompts(visit(client))["Label a review (edited)"] == "Later"


@pytest.mark.parametrize("area", ["localStorage", "sessionStorage"])
def test_work_that_a_released_page_saved_still_opens(page, area):
    kept = {"Your own": {"prompt": "Mine"}, "Label a review": {"prompt": "A review"}}
    stored = {"version": 1, "title": "Your own", "work": kept["Your own"], "kept": kept}
    page.evaluate(f"text => {area}['{STORAGE_KEY}'] = text", json.dumps(stored))
    page.reload()
    assert form_of(page)["prompt"] == "Mine"
    assert kept_prompts(page) == {"Your own": "Mine", "Label a review (edited)": "A review"}


def test_bad_storage_does_no_harm(page):
    fresh = form_of(page)

    def form_from(text):
        page.evaluate("([key, text]) => sessionStorage[key] = text", [STORAGE_KEY, text])
        page.reload()
        return form_of(page)

    work = {"prompt": "Kept", "kind": "cobol", "schema": 7, "chat": "", "on_length": "never"}
    stored = {"version": 1, "title": "Gone", "work": work, "kept": {"Gone": work, "Odd": None}}
    for text in ("{oops", '{"version": 1}', json.dumps(stored | {"version": 2})):
        assert form_from(text) == fresh
    assert form_from(json.dumps(stored)) == fresh | {"prompt": "Kept"}
    expect(page.locator("option:checked").first).to_have_text("Gone (edited)")


def test_the_page_works_without_storage(client, visit):
    forbid = """for (const area of ["localStorage", "sessionStorage"])
        Object.defineProperty(window, area, {get() { throw new Error("Forbidden"); }});"""
    page = visit(client, forbid)
    write_mine(page)
    pick(page, "Label a review")
    pick(page, "Your own")
    assert run(page).startswith("mine")


# What is said about an answer


def test_a_verdict_holds_only_for_the_constraint_that_was_sent(page):
    outcome = page.locator("#outcome")
    write(page, "Choice", "yes")
    write(page, "Regex", "yes")
    run(page)
    for change in (
        lambda: write(page, "Regex", "no"),
        lambda: page.get_by_role("radio", name="Choice").check(),
        lambda: pick(page, "Extract a phone number"),
    ):
        change()
        assert outcome.text_content() == STALE
        pick(page, "Your own")
        write(page, "Regex", "yes")
        assert outcome.text_content() == "Complete and valid."


def test_a_verdict_holds_only_for_the_prompt_and_the_options_that_were_sent(page):
    outcome = page.locator("#outcome")
    write_mine(page)
    run(page)
    for label, part in [("Prompt", "The prompt"), ("Max tokens", "An option")]:
        field = page.get_by_label(label, exact=True)
        sent = field.input_value()
        field.fill("7")
        assert outcome.text_content() == STALE.replace("The constraint", part)
        assert "stale" in page.locator("#result").get_attribute("class")
        field.fill(sent)
        assert outcome.text_content() == "Complete and valid."
    page.get_by_label("Chat template").uncheck()
    assert outcome.text_content() == STALE.replace("The constraint", "An option")


def test_changes_during_a_run_do_not_pass_for_what_was_sent(page, engine):
    changed = threading.Event()
    engine.script = '{"city": "Paris"}'
    engine.tamper = lambda step: changed.wait(60) and step
    page.get_by_label("Prompt", exact=True).fill("To Paris")
    write(page, "JSON Schema", record(city={"type": "string", "x-quote": True}))
    page.get_by_role("button", name="Run").click()
    pick(page, "Label a review")
    changed.set()
    expect(page.locator("#quotes mark")).to_have_text("Paris")
    assert page.locator("#quotes").text_content() == "To Paris"
    assert page.locator("#outcome").text_content() == STALE


def test_every_overruled_value_is_listed(page, engine):
    engine.script, engine.shows_wishes = '{"<b>": 1250}', True
    write(page, "JSON Schema", record(**{"<b>": {"type": "integer", "maximum": 1000}}))
    run(page, "Valid, but 1 value may be wrong.")
    assert page.locator("#overruled li").all_text_contents() == [
        "/<b>: the model wanted “1250”, which maximum forbids."
    ]

    # A script is followed only up to its first conflict, so a reply with two is made by hand.
    reports = [{"pointer": f"/{key}", "keyword": "type", "wanted": "1."} for key in "ab"]
    choice = {"finish_reason": "length", "closed_at": "/c", "overruled": reports}
    body = f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n"
    page.route("**/chat/completions", lambda route: route.fulfill(body=body), times=1)
    run(page, "Valid, but 2 values may be wrong. The budget stepped in at /c.")
    assert page.locator("#overruled code:first-child").all_text_contents() == ["/a", "/b"]

    engine.script = '{"<b>": 7}'
    run(page)
    expect(page.get_by_role("heading", name="Overruled values")).to_be_hidden()


def test_each_value_has_its_confidence(page, engine):
    # The engine gives each sampled token one half, and a number's ending counts as a token.
    engine.script = '{"short": 1, "long": 12, "longest": 1234567890}'
    number = {"type": "integer"}
    write(page, "JSON Schema", record(short=number, long=number, longest=number))
    run(page)
    assert gauges(page, "confidence") == [
        ["/short", 0.13, "12.5%"],
        ["/long", 0.06, "6.3%"],
        ["/longest", 0, "<0.1%"],
    ]
    page.get_by_label("Confidence").uncheck()
    run(page)
    expect(page.get_by_role("heading", name="Confidence")).to_be_hidden()


def test_quotes_are_marked_by_code_point_and_may_overlap(page, engine):
    prompt = "🦉🦉 <b>Send</b> a big blue kettle to Paris"
    engine.script = '{"city": "Paris", "look": "big blue", "item": "blue kettle"}'
    quote = {"type": "string", "x-quote": True}
    page.get_by_label("Prompt", exact=True).fill(prompt)
    write(page, "JSON Schema", record(city=quote, look=quote, item=quote))
    run(page)
    assert page.locator("#quotes").text_content() == prompt
    read = "marks => marks.map((m) => [m.textContent, m.className, m.dataset.pointers])"
    assert page.locator("#quotes mark").evaluate_all(read) == [
        ["big ", "", None],
        ["blue", "shared", "/look"],
        [" kettle", "", "/item"],
        ["Paris", "", "/city"],
    ]


def test_the_first_quote_of_a_long_prompt_is_in_sight(page, engine):
    page.get_by_label("Prompt", exact=True).fill("Oslo\n" + "and\n" * 20 + "Paris" + "\nand" * 20)
    write(page, "JSON Schema", record(city={"type": "string", "x-quote": True}))
    for city in ("Paris", "Oslo"):
        engine.script = json.dumps({"city": city})
        run(page)
        expect(page.locator("#quotes mark", has_text=city)).to_be_in_viewport(ratio=1)


def test_a_decision_shows_every_probability_and_so_does_its_code(page, engine):
    # The options are alike for the empty inputs that measure the prior.
    odds = {"dog": 0.6, "fish": 0.3, "cat": 0.1}
    engine.chance = lambda before, token: odds.get(token, 1) if "Woof" in before else 1
    page.get_by_label("Prompt", exact=True).fill("Woof")
    page.get_by_label("Max tokens").fill("0")  # not valid, and not part of a decision
    write(page, "Decision", "cat\ndog\ncat")
    expect(page.locator("#verdict")).to_have_text("Line 3, column 1This option is given twice.")
    write(page, "Decision", "cat")
    run(page, "A decision needs two options or more")

    write(page, "Decision", "cat\ndog\n\nfish\n")
    page.get_by_label("Question").fill("Which pet is it?")
    assert run(page, "The likeliest option is “dog”, at 60.0%.") == "dog"
    assert "Which pet is it?" in engine.prompt
    rows = [["dog", 0.6, "60.0%"], ["fish", 0.3, "30.0%"], ["cat", 0.1, "10.0%"]]
    assert gauges(page, "probabilities") == rows
    for printed in copied_code(page):
        found = re.findall(r'probability(?:=|":)\s*([\d.]+)', printed)
        assert [*map(float, found)] == pytest.approx([0.1, 0.6, 0.3])

    page.get_by_label("Question").fill("Which is it?")
    assert page.locator("#outcome").text_content() == STALE
