# The defaults under vLLM's CUDA build. `docs/configuration.md` lists every key.
# About 8 GB of weights, Apache-2.0, no sign-in, and no thinking block before its answers.
model: Qwen/Qwen3-4B-Instruct-2507
default_max_tokens: 4096
engine:
  # The model's own context, or as much of it as the KV cache holds.
  max-model-len: auto
