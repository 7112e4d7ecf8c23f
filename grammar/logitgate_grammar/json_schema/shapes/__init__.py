"""Sets of JSON values: nodes, the shapes that they expand to, and conditions on members."""
