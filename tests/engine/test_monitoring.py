"""The alert rules and the dashboard, against the metrics of a real server."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from logitgate.settings import configs_folder
from tests.server.helpers import STORY, as_format, wait_until

RULES = configs_folder() / "prometheus"
PANELS = json.loads((configs_folder() / "grafana/dashboards/logitgate.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="it is not installed"
)


def make_traffic(client):
    uncached = STORY | {"title": str(client.metric("logitgate_prompt_tokens_total"))}
    for _ in range(2):
        client.chat(response_format=as_format(uncached), max_tokens=20)
    client.http.post("/v1/completions", json={})


@pytest.mark.engine
def test_every_metric_that_they_name_exists(client):
    make_traffic(client)
    families = text_string_to_metric_families(client.http.get("/metrics").text)
    served = {sample.name for family in families for sample in family.samples}
    text = " ".join([*QUERIES, (RULES / "alerts.yml").read_text()])
    named = set(re.findall(r"\b(?:logitgate_|vllm:|process_)\w+", text))
    assert len(named) > 25
    assert named - served == set()


@needs_prometheus
@pytest.mark.parametrize("command", ["check config prometheus.yml", "test rules alerts_test.yml"])
def test_promtool_passes(command):
    subprocess.run(["promtool", *command.split()], cwd=RULES, check=True)


@contextmanager
def prometheus_scraping(target, folder):
    """The shipped configuration, with another address and job, and a shorter interval."""
    config = yaml.safe_load((RULES / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(RULES / name) for name in config["rule_files"]]
    config["scrape_configs"][0] |= {"job_name": "pods", "static_configs": [{"targets": [target]}]}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command = ["prometheus", *flags, f"--web.listen-address={address}"]
    with (
        subprocess.Popen(command, cwd=folder) as process,
        httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False) as api,
    ):
        try:
            yield api
        finally:
            process.terminate()


def has_a_number(api, query):
    query = query.replace("$__rate_interval", "5m").replace("$__range", "1h")
    with suppress(httpx.HTTPError):
        series = api.get("/query", params={"query": query}).raise_for_status().json()["data"]
        return any(each["value"][1] != "NaN" for each in series["result"])
    return False


@pytest.mark.engine
@needs_prometheus
def test_prometheus_answers_each_query_of_the_dashboard(server, client, tmp_path):
    make_traffic(client)
    with prometheus_scraping(server.url.removeprefix("http://"), tmp_path) as api:
        wait_until(lambda: has_a_number(api, "logitgate_steps_total"))
        make_traffic(client)
        wait_until(lambda: has_a_number(api, "increase(logitgate_errors_total[5m]) > 0"))
        assert [query for query in QUERIES if not has_a_number(api, query)] == []
        groups = api.get("/rules").json()["data"]["groups"]
        assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


def test_a_trace_goes_on_from_the_callers_and_holds_no_text(client, collector):
    trace, parent = bytes(range(16)), bytes(range(8))
    headers = {"traceparent": f"00-{trace.hex()}-{parent.hex()}-01"}
    for pattern in ("zebra[a-z]{9}", "zebra("):
        body = {"prompt": "A secret zebra:", "regex": pattern}
        client.http.post("/v1/completions", json=body, headers=headers)

    def spans():
        return [span for span in collector.spans if span.trace_id == trace]

    wait_until(lambda: sum(span.name.startswith("POST") for span in spans()) == 2)
    root = next(span for span in spans() if span.name == "POST /v1/completions")
    inner = {span.name: span for span in spans() if span.parent_span_id == root.span_id}
    assert root.parent_span_id == parent
    assert inner.keys() == {"compile", "queue", "prefill", "decode", "llm_request"}
    stages = [inner[name] for name in ("compile", "queue", "prefill", "decode")]
    times = [
        time for span in stages for time in (span.start_time_unix_nano, span.end_time_unix_nano)
    ]
    assert times == sorted(times) and times[4] < times[5]
    assert "zebra" not in str(spans())
