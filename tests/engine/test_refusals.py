"""Configurations that the server refuses at start-up, beyond those of `test_scheduler.py`."""

import os
from copy import copy
from unittest import mock

import pytest
import torch

from logitgate.engine import hardware
from logitgate.engine.vllm import compatibility
from logitgate.engine.vllm.config import build_config
from logitgate.errors import StartupError
from logitgate.settings import load_settings
from tests.engine.architectures import gated_delta, granite_micro, mamba
from tests.engine.tiny_model import TinyModel
from tests.server.scripted import MODEL

ALSO_ANSWERS = '{"kv_connector_extra_config": {"offload_prompt_only": false}}'


def configure(*flags):
    # vLLM writes variables, such as LD_PRELOAD.
    with mock.patch.dict(os.environ, VLLM_HOST_IP="127.0.0.1"):
        settings = load_settings(hardware.device(), flags={"model": MODEL})
        return build_config(settings, ["--max-model-len=256", *flags])


@pytest.fixture(scope="module")
def config():
    return configure()


def changed(config, part, **changes):
    """For what vLLM itself would refuse first, with this model or on this machine."""
    config, fields = copy(config), copy(getattr(config, part))
    vars(fields).update(changes)
    setattr(config, part, fields)
    return config


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--data-parallel-size=2", "--data-parallel-size-local=1"], "started by hand"),
        (["--tensor-parallel-size=3", "--nnodes=3"], "started by hand"),
        (["--kv-offloading-size=1", "--kv-offloading-backend=lmcache"], "lmcache|KV connectors"),
        (["--kv-offloading-size=1", f"--kv-transfer-config={ALSO_ANSWERS}"], "KV connectors"),
        (["--logits-processors", "some.module:Processor"], "logits processors"),
    ],
)
def test_flags_are_refused_with_the_reason(flags, words):
    with pytest.raises(StartupError, match=words):
        configure(*flags)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"distributed_executor_backend": "external_launcher"}, "started by hand"),
        ({"data_parallel_external_lb": True}, "started by hand"),
        ({"data_parallel_hybrid_lb": True}, "started by hand"),
        ({"decode_context_parallel_size": 2}, "context parallelism"),
        ({"prefill_context_parallel_size": 2}, "context parallelism"),
        ({"enable_batch_sharded_sampling": True}, "batch-sharded"),
    ],
)
def test_parallelism_that_was_never_tried_is_refused(config, changes, words):
    with pytest.raises(StartupError, match=words):
        compatibility.check_config(changed(config, "parallel_config", **changes))


def test_an_image_cache_in_shared_memory_is_refused(config):
    images = mock.Mock(mm_processor_cache_type="shm")
    with pytest.raises(StartupError, match="shared memory"):
        compatibility.check_config(changed(config, "model_config", multimodal_config=images))


def configure_tiny(architecture, folder, *flags):
    return configure(f"--model={TinyModel(folder, architecture).folder}", *flags)


def test_a_hybrid_is_refused_only_with_a_state_that_lags(tmp_path):
    hybrid = configure_tiny(mamba, tmp_path)
    assert compatibility.model_refusal(hybrid.model_config) is None
    with pytest.raises(StartupError, match="replayssm"):
        compatibility.check_config(changed(hybrid, "cache_config", use_replayssm=True))


@pytest.mark.parametrize(("architecture", "lines"), [(mamba, 2), (granite_micro, 1)])
def test_each_trick_that_a_drafter_rules_out_gets_one_line(tmp_path, architecture, lines):
    config = configure_tiny(architecture, tmp_path)
    config.speculative_config = mock.Mock(enable_adaptive_verification=True)
    with mock.patch.object(compatibility.logger, "warning") as warn:
        compatibility.do_without_tricks(config)
    assert warn.call_count == lines
    assert not config.speculative_config.enable_adaptive_verification


@pytest.mark.skipif(hardware.device() != "cpu", reason="a GPU has kernels for every dtype")
def test_gated_delta_layers_get_the_one_dtype_that_a_cpu_has_kernels_for(tmp_path):
    config = configure_tiny(gated_delta, tmp_path, "--dtype=float32")
    assert config.model_config.dtype == torch.bfloat16


def test_a_diffusion_model_is_refused(config):
    with pytest.raises(StartupError, match="diffusion"):
        compatibility.check_config(changed(config, "model_config", is_diffusion=True))


@pytest.mark.parametrize(
    "changes",
    [
        {"distributed_executor_backend": "ray"},
        {"data_parallel_backend": "ray", "data_parallel_size": 4, "data_parallel_size_local": 2},
    ],
)
def test_ray_is_for_gpus_only(config, changes):
    on_ray = changed(config, "parallel_config", **changes)
    with mock.patch.object(compatibility.current_platform, "ray_device_key", "GPU"):
        compatibility.check_config(on_ray)
    with (
        mock.patch.object(compatibility.current_platform, "ray_device_key", ""),
        pytest.raises(StartupError, match="Ray on this device"),
    ):
        compatibility.check_config(on_ray)
