"""The playground in headless Chromium, on the scripted engine."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from logitgate.errors import EngineError
from logitgate_grammar import Regex, load_source
from tests.server.helpers import STORY, wait_until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
AWKWARD = "it's \"$HOME\" `id` \\n \\ !! ''' ü🦉 {x} %s\n\tnext"


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        # No host name resolves, so neither the page nor the browser can reach another machine.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[rules])


@pytest.fixture
def visit(browser):
    """Opens a server's playground. Script errors and requests to elsewhere fail the test."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    faults = []

    def visit(client):
        url, page = str(client.http.base_url), context.new_page()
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
        with page.expect_response("**/constraints/check") as checked:
            examples.select_option(label=title)
        assert checked.value.ok
        assert run(page)


def test_a_named_constraint_goes_by_name_until_it_is_edited(page):
    page.get_by_label("Example").select_option(label="service-config")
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
    page.get_by_label("Prompt").fill(AWKWARD)
    page.get_by_label("Chat template").set_checked(chat)
    write(page, "JSON Schema", json.dumps({"enum": [AWKWARD, True, None, 2**64 + 1]}))
    run(page)
    (job,) = engine.jobs
    assert AWKWARD in engine.prompt

    for language, runner in (("curl", "sh"), ("Python", sys.executable)):
        page.get_by_role("radio", name=language).check()
        page.get_by_role("button", name="Copy").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        code = page.evaluate("navigator.clipboard.readText()")
        assert "secret" not in code
        engine.jobs.clear()
        env = {**os.environ, "API_KEY": "secret", "no_proxy": "*"}
        subprocess.run([runner, "-c", code], env=env, check=True)
        (again,) = engine.jobs
        assert (again.prompt, again.sampling) == (job.prompt, job.sampling)
        assert again.spec.source_text == job.spec.source_text


def test_the_page_asks_for_a_key_and_sends_it(client_with, visit):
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


def test_stop_frees_the_engine_and_a_failure_is_told(page, engine):
    engine.script, engine.stalls = "one two three", True
    write(page, "Regex", "[a-z ]+")
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#answer")).to_have_text("one")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#outcome")).to_contain_text("Stopped")
    wait_until(lambda: engine.running == 0)

    engine.stalls, engine.failure = False, EngineError("The engine tripped.")
    assert run(page, "The engine tripped.") == "one"


def test_the_keyboard_is_enough(page, engine):
    page.get_by_label("Prompt").focus()
    for key in ("Tab", "ArrowLeft", "ArrowLeft", "Tab", "Control+a"):
        page.keyboard.press(key)
    page.keyboard.type("[ab]c")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#answer")).to_have_text(re.compile("^[ab]c$"))
    assert load_source(engine.jobs[-1].spec.source_text) == Regex("[ab]c")


def test_a_notation_keeps_its_text_while_another_is_open(page):
    write(page, "Regex", "mine")
    write(page, "GBNF", 'root ::= "a"')
    page.get_by_role("radio", name="Regex").check()
    expect(page.get_by_label("Constraint", exact=True)).to_have_value("mine")
