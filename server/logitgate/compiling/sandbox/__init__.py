"""Compiles each new constraint in a process that can be killed, before the engine sees it.

A thread cannot be stopped or given a memory cap, and a compiled constraint cannot leave its
process. So a trial's only result is a summary.
"""
