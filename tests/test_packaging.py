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
SECRET = b"an operator's key"
DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def unpacked_wheel(source, site):
    uv = shutil.which("uv") or ROOT / ".tools/bin/uv"  # as in the Makefile
    subprocess.run([uv, "build", "--wheel", "--python", sys.executable], cwd=source, check=True)
    (wheel,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """As an operator has it, with keys where the manual says to put them."""
    clone = tmp_path_factory.mktemp("clone")
    names = ["LICENSE", "README.md", "configs", "grammar", "pyproject.toml", "server"]
    subprocess.run(["cp", "-r", *names, clone], cwd=ROOT, check=True)
    for name in ("configs/prometheus/api-key", "configs/mine.yaml", ".env"):
        (clone / name).write_bytes(SECRET)
    return clone


@pytest.fixture(scope="module")
def context(clone, tmp_path_factory):
    """What `.dockerignore` lets into the image's build."""
    context, rules = tmp_path_factory.mktemp("context"), (ROOT / ".dockerignore").read_text()
    assert re.findall(r"^[^#].*", rules, re.MULTILINE)[0] == "*"
    allowed = re.findall(r"^!(.+)$", rules, re.MULTILINE)
    subprocess.run(["cp", "-r", "--parents", *allowed, context], cwd=clone, check=True)
    return context


@pytest.fixture(scope="module")
def installed(context, tmp_path_factory):
    return unpacked_wheel(context, tmp_path_factory.mktemp("site"))


def test_no_key_reaches_the_image_or_a_wheel(clone, context, installed, tmp_path):
    wheel = unpacked_wheel(clone, tmp_path)
    assert files_under(wheel) == files_under(installed)
    for folder in (context, wheel):
        assert [
            name for name in files_under(folder) if SECRET in (folder / name).read_bytes()
        ] == []


def test_the_wheel_carries_what_the_server_reads(installed):
    static, configs = "logitgate/api/playground/static", ROOT / "configs"
    assert files_under(installed / static) == files_under(ROOT / "server" / static) != set()
    read = [*configs.glob("*.yaml"), *configs.glob("constraints/*")]
    assert files_under(installed / "logitgate/configs") == {p.relative_to(configs) for p in read}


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
    (torch,) = PROJECT["tool"]["uv"]["override-dependencies"][0]["dependencies"]
    assert {cpu, torch, gpu.replace("vllm==", "vllm/vllm-openai:v")} <= set(DOCKERFILE.split())


@pytest.mark.parametrize("service", SERVICES.values(), ids=SERVICES)
def test_a_service_has_its_files_and_stays_on_localhost(service):
    for port in service["ports"]:
        assert re.sub(r"\$\{\w+:-(.*?)\}", r"\1", port).startswith("127.0.0.1:")
    for volume in service["volumes"]:
        assert not volume.startswith("./") or (ROOT / volume.partition(":")[0]).is_dir()
    if "build" in service:
        assert f" AS {service['build']['target']}\n" in DOCKERFILE
