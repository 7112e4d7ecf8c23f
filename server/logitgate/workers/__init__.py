"""The processes that compile constraints and work out their steps, off the engine's thread."""
