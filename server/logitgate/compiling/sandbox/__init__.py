"""Tries each new constraint in a process that can be killed, before any thread compiles it.

A thread cannot be stopped or given a memory cap, and a compiled constraint cannot leave its
process. So a trial's only result is a verdict.
"""
