# The defaults under vLLM's CPU build. `docs/configuration.md` lists every key.
model: HuggingFaceTB/SmolLM2-360M-Instruct
engine:
  # torch.compile needs a C++ compiler and minutes at the first start.
  enforce-eager: true
  kv-cache-memory-bytes: 2G
  # The model's own context, or as much of it as the KV cache holds.
  max-model-len: auto
  # Only whole blocks are cached. At vLLM's 128, most short schemas would be read anew each time.
  block-size: 32
