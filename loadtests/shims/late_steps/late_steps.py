"""A vLLM plug-in under which many of the workers' replies are late, as if they were costly."""

import itertools


def register():
    from logitgate.engine import dispatch

    ready, turns = dispatch.ready, itertools.cycle([False, False, True, True, False])
    dispatch.ready = lambda *args: ready(*args) if next(turns) else []
    dispatch._PATIENCE = 0
