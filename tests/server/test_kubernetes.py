"""Holds the manifests to the server's real flags, routes, metrics and times."""

import argparse
import re
from pathlib import Path

import pytest
import yaml

from logitgate.cli.serve import add_settings, read_settings
from logitgate.runtime.server import LAST_WORDS_SECONDS
from logitgate.settings import configs_folder, unknown_variables

FOLDER = configs_folder() / "kubernetes"
ENGINE_EXIT_SECONDS = 10


def read(name):
    return yaml.safe_load((FOLDER / name).read_text())


KUSTOMIZATION = read("kustomization.yaml")
MANIFESTS = {each["kind"]: each for each in map(read, KUSTOMIZATION["resources"])}
POD = MANIFESTS["Deployment"]["spec"]["template"]
(CONTAINER,) = POD["spec"]["containers"]
PROBES = [CONTAINER[f"{kind}Probe"] for kind in ("startup", "readiness", "liveness")]


@pytest.fixture
def settings(monkeypatch):
    """As the container's command reads them."""
    for variable in CONTAINER["env"]:
        monkeypatch.setenv(variable["name"], "secret")
    (mount,) = (
        each["mountPath"] for each in CONTAINER["volumeMounts"] if each["name"] == "profile"
    )
    parser = argparse.ArgumentParser(allow_abbrev=False)
    add_settings(parser)
    args = parser.parse_args([word.replace(mount, str(FOLDER)) for word in CONTAINER["args"]])
    assert [Path(args.config).name] == KUSTOMIZATION["configMapGenerator"][0]["files"]
    assert not unknown_variables()
    return read_settings(args)


def test_everything_points_at_the_port_that_the_server_opens(settings):
    (port,), (served,) = CONTAINER["ports"], MANIFESTS["Service"]["spec"]["ports"]
    scraped = int(POD["metadata"]["annotations"]["prometheus.io/port"])
    assert (settings.host, settings.port, settings.port) == (
        "0.0.0.0",
        port["containerPort"],
        scraped,
    )
    assert {served["targetPort"], *(probe["httpGet"]["port"] for probe in PROBES)} == {port["name"]}
    assert MANIFESTS["Service"]["spec"]["selector"] == POD["metadata"]["labels"]
    assert POD["spec"]["enableServiceLinks"] is False, "a link would set LOGITGATE_PORT"


def test_probes_and_scrapes_need_no_key_and_find_the_autoscaler_s_metric(settings, client_with):
    client = client_with(**settings.model_dump(include={"api_keys", "public_metrics"}))
    assert client.http.get("/v1/models").status_code == 401
    assert all(client.http.get(probe["httpGet"]["path"]).is_success for probe in PROBES)
    report = client.http.get(POD["metadata"]["annotations"]["prometheus.io/path"]).text
    (metric,) = (each["pods"] for each in MANIFESTS["HorizontalPodAutoscaler"]["spec"]["metrics"])
    assert f"# TYPE {metric['metric']['name']} gauge" in report
    assert int(metric["target"]["averageValue"]) <= settings.max_open_answers / 2, "429s come first"


def test_the_drain_fits_the_grace_period(settings):
    before = CONTAINER["lifecycle"]["preStop"]["sleep"]["seconds"]
    needed = before + settings.drain_seconds + 2 * LAST_WORDS_SECONDS + ENGINE_EXIT_SECONDS
    assert needed <= POD["spec"]["terminationGracePeriodSeconds"]


def test_a_rollout_waits_as_long_as_the_startup_probe():
    start = CONTAINER["startupProbe"]
    deadline = MANIFESTS["Deployment"]["spec"]["progressDeadlineSeconds"]
    assert start["periodSeconds"] * start["failureThreshold"] < deadline


def test_the_user_and_the_cache_are_the_image_s():
    dockerfile, security = (
        (FOLDER.parents[1] / "Dockerfile").read_text(),
        POD["spec"]["securityContext"],
    )
    assert f"USER {security['runAsUser']}:{security['runAsGroup']}\n" in dockerfile
    assert security["fsGroup"], "or a persistent cache would not be writable"
    mounted = {each["mountPath"] for each in CONTAINER["volumeMounts"]}
    assert re.findall(r"^VOLUME (.*)", dockerfile, re.M)[-1] in mounted
