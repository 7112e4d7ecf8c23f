"""Keeps the warnings and progress bars of torch and vLLM out of the log, in every process."""

import importlib.util
import logging
import os
import sys
import warnings

from huggingface_hub.utils.tqdm import disable_progress_bars

_VARIABLES = {"TORCH_CPP_LOG_LEVEL": "ERROR", "TRANSFORMERS_VERBOSITY": "error"}


def quieten_libraries() -> None:
    """Call it before they are imported. Their errors still show."""
    for name, value in _VARIABLES.items():
        os.environ.setdefault(name, value)
    logging.getLogger("vllm").setLevel(os.environ.get("VLLM_LOGGING_LEVEL", "ERROR").upper())
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    if "HF_HUB_DISABLE_PROGRESS_BARS" not in os.environ:
        disable_progress_bars()


def quieten_children() -> None:
    """A spawned process imports vLLM before any code of ours, but for its `__main__`."""
    sys.modules["__main__"].__spec__ = importlib.util.find_spec(__name__)


if __name__ == "__mp_main__":
    quieten_libraries()
