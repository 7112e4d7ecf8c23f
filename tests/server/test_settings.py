import argparse

import pytest

from logitgate.cli import serve
from logitgate.engine import hardware
from logitgate.errors import StartupError
from logitgate.settings import configs_folder, load_settings


def test_flags_beat_variables_which_beat_profiles(tmp_path, monkeypatch):
    profile = tmp_path / "mine.yaml"
    profile.write_text("port: 1\nhost: a\non_length: accept\nengine: {block_size: 64}")
    monkeypatch.setenv("LOGITGATE_PORT", "2")
    monkeypatch.setenv("LOGITGATE_HOST", "b")
    monkeypatch.setenv("LOGITGATE_ENGINE", '{"max-num-seqs": 4}')
    settings = load_settings("cpu", str(profile), flags={"port": "3"})
    assert (settings.port, settings.host, settings.on_length) == (3, "b", "accept")
    assert {"--enforce-eager", "--block-size=64", "--max-num-seqs=4"} <= set(settings.engine_flags)
    assert "--block-size=32" not in settings.engine_flags


def test_engine_values_become_flags():
    engine = {"a": False, "b": None, "c": [1, 2], "d": {"e": True}}
    flags = load_settings("cpu", flags={"engine": engine}).engine_flags
    assert flags[-5:] == ["--no-a", "--c", "1", "2", '--d={"e": true}']


@pytest.mark.parametrize("path", sorted(configs_folder().glob("*.yaml")), ids=lambda p: p.stem)
def test_bundled_profiles_load_and_listen_locally(path):
    assert load_settings("cpu", path.stem, flags={}).host == "127.0.0.1"


@pytest.mark.parametrize(
    ("text", "words"),
    [("prot: 1", "prot"), ("port: x", "port"), ("[1]", "mapping"), ("a: [", "cannot read")],
)
def test_a_bad_profile_says_what_is_wrong(tmp_path, text, words):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(StartupError, match=words):
        load_settings("cpu", str(tmp_path / "bad.yaml"), flags={})


@pytest.mark.parametrize(("flags", "dtype"), [("avx2", "float32"), ("avx512_bf16", "bfloat16")])
def test_the_dtype_follows_the_processor(monkeypatch, flags, dtype):
    monkeypatch.setattr(hardware, "device", lambda: "cpu")
    monkeypatch.setattr(hardware, "_read", lambda path: f"flags: {flags}")
    assert hardware.engine_defaults() == {"dtype": dtype}


@pytest.mark.parametrize(("quota", "threads"), [("max 100000", "7"), ("150000 100000", "2")])
def test_threads_follow_cores_and_quota_unless_set(monkeypatch, quota, threads):
    monkeypatch.setattr(hardware, "device", lambda: "cpu")
    monkeypatch.setattr(hardware.os, "sched_getaffinity", lambda pid: range(8))
    monkeypatch.setattr(hardware, "_read", lambda path: quota if "cgroup" in path else "")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert hardware.environment()["OMP_NUM_THREADS"] == threads
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert "OMP_NUM_THREADS" not in hardware.environment()


@pytest.fixture
def bare_gpu_host(monkeypatch, tmp_path):
    """It has a driver, and nothing on its PATH."""
    monkeypatch.setattr(hardware, "device", lambda: "gpu")
    monkeypatch.setattr(hardware, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("CC", "VLLM_USE_FLASHINFER_SAMPLER"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.usefixtures("bare_gpu_host")
@pytest.mark.parametrize("is_prebuilt", [False, True])
def test_flashinfer_samples_only_with_prebuilt_kernels(monkeypatch, is_prebuilt):
    from vllm import envs

    monkeypatch.setattr(hardware, "find_spec", lambda name: is_prebuilt)
    for name, value in hardware.environment().items():
        monkeypatch.setenv(name, value)
    assert envs.environment_variables["VLLM_USE_FLASHINFER_SAMPLER"]() is is_prebuilt


@pytest.mark.usefixtures("bare_gpu_host")
def test_what_triton_lacks_is_named_before_any_download(monkeypatch, tmp_path):
    monkeypatch.setattr(hardware.sysconfig, "get_config_var", {"INCLUDEPY": tmp_path}.get)
    monkeypatch.setattr(serve, "check_files", lambda *_: pytest.fail("it would download"))
    with pytest.raises(StartupError, match=r"needs a C compiler \(gcc or clang\) and Python.h\."):
        serve.run(argparse.Namespace(config=None, engine_flags=[]))
    (tmp_path / "clang").touch(0o755)
    with pytest.raises(StartupError, match=r"needs Python.h\."):
        hardware.check_compiler()
    (tmp_path / "Python.h").touch()
    hardware.check_compiler()
