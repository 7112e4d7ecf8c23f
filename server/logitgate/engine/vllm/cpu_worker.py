"""vLLM's CPU worker with our runner, less the ways in which one request can kill the engine."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from vllm.lora.ops.torch_ops import lora_ops
from vllm.lora.punica_wrapper.punica_cpu import PunicaWrapperCPU
from vllm.v1.worker.cpu_worker import CPUWorker

from logitgate.engine.vllm import releases
from logitgate.engine.vllm.sampler_hooks import SamplerHooks
from logitgate.engine.vllm.seam import check_seam


def mend_lora_kernels() -> None:
    """To be called once, in the worker's process."""
    lora_ops.bgmv_expand = _sparing_the_base(lora_ops.bgmv_expand)
    lora_ops.bgmv_expand_slice = _sparing_the_base(lora_ops.bgmv_expand_slice)
    # It expects one row of logits for each request, so a draft or a scored prompt would kill the
    # engine. It has nothing to add, since adapters of the output layer are refused on a CPU.
    PunicaWrapperCPU.add_lora_logits = lambda *_, **__: None


def _sparing_the_base(expand: Callable[..., None]) -> Callable[..., None]:
    """The base model's tokens have the slot -1, which torch reads as the last adapter's."""

    def mended(
        inputs: torch.Tensor, weights: Any, output: Any, slots: torch.Tensor, *rest: Any
    ) -> None:
        expand(inputs.masked_fill((slots < 0)[:, None], 0), weights, output, slots, *rest)

    return mended


class SafeCpuWorker(CPUWorker):  # type: ignore[misc]
    model_runner: Any

    def init_device(self) -> None:
        check_seam("CPU")
        if self.model_config.enforce_eager:
            # Even then, the sampler compiles helpers at their first use, such as for logprobs.
            # That stalls every request for seconds, and is fatal without a C++ compiler.
            torch.compiler.set_stance("force_eager")
        if self.lora_config:
            check_seam("CPU adapters")
            mend_lora_kernels()
        super().init_device()
        self._is_v2 = releases.has_v2_runner(self.vllm_config)
        if not self._is_v2:
            from logitgate.engine.vllm.cpu_runner import VerifyingCpuRunner  # 0.36 has no V1

            self.model_runner = VerifyingCpuRunner(self.vllm_config, torch.device("cpu"))
        self.model_runner.hooks = SamplerHooks(self.model_runner, self._is_v2)

    def sample_tokens(self, grammar_output: Any) -> Any:
        """Hides the generators of seeded requests that are only partly prefilled.

        The V1 runner samples for those too, and then rewinds their generators, which only
        CUDA's can do. A generator out of sight is not drawn from, and needs no rewinding.
        """
        if self._is_v2:
            return super().sample_tokens(grammar_output)
        batch = self.model_runner.input_batch
        discarded = np.flatnonzero(self.model_runner.discard_request_mask.np[: batch.num_reqs])
        hidden = {i: batch.generators.pop(i) for i in discarded.tolist() if i in batch.generators}
        try:
            return super().sample_tokens(grammar_output)
        finally:
            batch.generators.update(hidden)
