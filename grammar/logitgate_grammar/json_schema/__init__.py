"""JSON Schema, in four stages that `compiler.py` runs.

reading/      a schema becomes a graph of nodes: sets of values, closed under negation
shapes/       a node expands to a union of shapes, each of one JSON type, and conditions: what no
              grammar can say about an array or an object
recogniser/   the exact recogniser, and its endings
masks/        the looser grammar for llguidance
"""
