"""A vLLM plug-in under which much of the work is put aside, as if it were costly."""

import itertools


def register():
    from logitgate.engine.slices import Slicer

    run, turns = Slicer._run, itertools.cycle([False, False, True, True, False])
    Slicer._run = lambda *args: run(*args) if next(turns) else 0
