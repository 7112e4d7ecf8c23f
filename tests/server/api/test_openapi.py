"""The OpenAPI description, the pages that show it, and requests that are made from it."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.server.helpers import wait_until


def undescribed(node, place):
    """The places of the properties without a description, in a schema at any depth."""
    if isinstance(node, list):
        for item in node:
            yield from undescribed(item, place)
    elif isinstance(node, dict):
        for name, schema in node.get("properties", {}).items():
            if not schema.get("description"):
                yield f"{place}.{name}"
            yield from undescribed(schema, f"{place}.{name}")
        for key in node.keys() - {"properties", "default"}:
            yield from undescribed(node[key], place)


def test_every_property_parameter_and_operation_is_described(client):
    api, missing = client.http.get("/openapi.json").json(), []
    for name, schema in api["components"]["schemas"].items():
        missing += undescribed(schema, name)
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            place = f"{method.upper()} {path}"
            parts = {f"{place}: {each['name']}": each for each in operation.get("parameters", [])}
            parts[place] = operation
            missing += [name for name, part in parts.items() if not part.get("description")]
            missing += undescribed(operation, place)
    assert not missing, "These need a docstring:\n" + "\n".join(missing)


@pytest.mark.parametrize("path", ["/docs", "/redoc"])
@pytest.mark.extra
def test_a_page_shows_the_routes_without_a_key_or_another_host(client_with, browser, path):
    http, faults = client_with(api_keys="k").http, []
    home = str(http.base_url.join("/"))

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    with browser.new_context() as context:
        # A route sees only what would leave the browser, and not what the page's policy blocks.
        context.route(lambda url: not url.startswith(home), refuse)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("response", lambda reply: reply.ok or faults.append(reply.url))
        page.goto(str(http.base_url.join(path)))
        for route in http.get("/openapi.json").json()["paths"]:
            expect(page.get_by_text(route, exact=True).first).to_be_attached()
        page.wait_for_load_state("networkidle")
        icon = page.locator("link[rel~=icon]").get_attribute("href")
    assert faults == []
    assert icon.startswith("/") and http.get(icon).is_success


def test_only_the_pages_and_their_files_are_open(client_with):
    client = client_with(api_keys="k")
    statuses = {
        ("HEAD", "/docs"): 200,
        ("HEAD", "/redoc"): 200,
        ("GET", "/docs/files/swagger-ui.css"): 200,
        ("GET", "/docs/files/missing.js"): 404,
        ("GET", "/docs/files/%2e%2e/core.py"): 404,
        ("GET", "/docs/files/%2e%2e/%2e%2e/metrics"): 404,
        ("POST", "/docs/files/swagger-ui.css"): 401,
        ("GET", "/docs/oauth2-redirect"): 401,
    }
    assert {call: client.http.request(*call).status_code for call in statuses} == statuses


def test_the_pages_are_counted_by_their_routes(client):
    for path in ("/docs", "/docs/oauth2-redirect", "/redoc", "/docs/files/favicon.png"):
        assert client.http.get(path).is_success
        assert client.http.post(path, content="no JSON").status_code == 405
    routes = ("/docs", "/docs/oauth2-redirect", "/redoc", "/docs/files/{name}")
    lines = {f'logitgate_requests_total{{route="{route}",status="200"}} 1.0' for route in routes}
    wait_until(lambda: lines <= set(client.http.get("/metrics").text.splitlines()))


@pytest.mark.extra
def test_no_generated_request_is_a_server_error(client, engine, tmp_path):
    url = str(client.http.base_url.join("/openapi.json"))
    flags = ["--checks=not_a_server_error", "--phases=fuzzing", "--max-examples=25", "--seed=1"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", url, *flags]
    result = subprocess.run(
        [*command, "--suppress-health-check=all"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    assert engine.jobs


def test_each_route_is_counted_under_its_own_name(client):
    paths = client.http.get("/openapi.json").json()["paths"]
    for path, methods in paths.items():
        for method in methods:
            client.http.request(method, path)

    def counted():
        text = client.http.get("/metrics").text.replace(":path}", "}")
        return set(re.findall(r'^logitgate_requests_total{route="(.*?)"', text, re.MULTILINE))

    wait_until(lambda: counted() == {*paths, "/openapi.json"}, seconds=30)


def test_every_body_has_examples_that_are_answered(client):
    spec = client.http.get("/openapi.json").json()
    posts = {path: methods["post"] for path, methods in spec["paths"].items() if "post" in methods}
    assert "/tokenize" in posts
    for path, post in posts.items():
        name = post["requestBody"]["content"]["application/json"]["schema"]["$ref"].split("/")[-1]
        examples = spec["components"]["schemas"][name].get("examples", ())
        assert {client.http.post(path, json=each).status_code for each in examples} == {200}, path


@pytest.mark.extra
def test_try_it_out_works_as_it_is_filled_in(client, browser):
    paths = client.http.get("/openapi.json").json()["paths"]
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{client.url}/docs")
        for path in (path for path, methods in paths.items() if "post" in methods):
            block = page.locator(".opblock-post", has=page.locator(f'[data-path="{path}"]'))
            block.locator(".opblock-summary-control").click()
            block.get_by_role("button", name="Try it out").click()
            with page.expect_response(client.url + path) as sent:
                block.get_by_role("button", name="Execute").click()
            assert sent.value.status == 200, path
