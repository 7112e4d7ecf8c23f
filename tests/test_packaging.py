"""What a wheel and an image need, as far as it shows without a container engine."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel, built from what `.dockerignore` lets into the image's build, and unpacked."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    allowed = re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    subprocess.run(["cp", "-r", *allowed, source], cwd=ROOT, check=True)
    uv = shutil.which("uv") or ROOT / ".tools/bin/uv"  # as in the Makefile
    subprocess.run([uv, "build", "--wheel", "--python", sys.executable], cwd=source, check=True)
    (wheel,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


@pytest.mark.parametrize(
    ("folder", "place"),
    [
        ("configs", "logitgate/configs"),
        ("server/logitgate/api/playground/static", "logitgate/api/playground/static"),
    ],
)
def test_the_wheel_carries_the_files_that_are_not_code(installed, folder, place):
    assert files_under(installed / place) == files_under(ROOT / folder) != set()


def test_an_installed_copy_reads_its_own_profiles(installed, tmp_path):
    script = (
        "from logitgate.settings import configs_folder, load_settings;"
        "print(configs_folder(), load_settings('gpu', flags={}).model)"
    )
    env = {**os.environ, "PYTHONPATH": str(installed)}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env)
    model = yaml.safe_load((ROOT / "configs/gpu.yaml").read_text())["model"]
    assert output.decode().split() == [str(installed / "logitgate/configs"), model]


def test_the_images_follow_the_projects_pins():
    (cpu,), (gpu,) = map(PROJECT["project"]["optional-dependencies"].get, ("cpu", "gpu"))
    (torch,) = PROJECT["tool"]["uv"]["override-dependencies"]
    assert {cpu, torch, gpu.replace("vllm==", "vllm/vllm-openai:v")} <= set(DOCKERFILE.split())


@pytest.mark.parametrize("service", SERVICES.values(), ids=SERVICES)
def test_a_service_has_its_files_and_stays_on_localhost(service):
    for port in service["ports"]:
        assert re.sub(r"\$\{\w+:-(.*?)\}", r"\1", port).startswith("127.0.0.1:")
    for volume in service["volumes"]:
        assert not volume.startswith("./") or (ROOT / volume.partition(":")[0]).is_dir()
    if "build" in service:
        assert f" AS {service['build']['target']}\n" in DOCKERFILE
