"""On PYTHONPATH, lets vLLM's CPU build use Triton's interpreter in every process.

vLLM turns Triton off unless it lists a CPU backend. The interpreter never calls that backend.
"""

from triton.backends import Backend, backends

backends.setdefault("cpu", Backend(compiler=None, driver=None))
