"""The errors of this library: `ConstraintError`, and `BudgetError` below it."""


class ConstraintError(ValueError):
    """A constraint is malformed, cannot be enforced, or admits no answer.

    `str(error)` is the whole message. It does not begin by calling the constraint invalid, since
    callers put that, or a file's name, before it. `pointer` locates a fault in a JSON Schema;
    `line` and `column`, counted from 1, locate one in a grammar or a pattern.
    """

    def __init__(
        self,
        message: str,
        pointer: str | None = None,
        line: int | None = None,
        column: int | None = None,
    ) -> None:
        super().__init__(message)
        self.pointer = pointer
        self.line = line
        self.column = column


class BudgetError(ConstraintError):
    """The token budget is below the shortest valid answer, which takes `needed` tokens."""

    def __init__(self, budget: int, needed: int) -> None:
        super().__init__(
            f"A budget of {budget} tokens is too small: the shortest valid answer needs {needed}."
        )
        self.budget = budget
        self.needed = needed

    def __reduce__(self) -> tuple[type["BudgetError"], tuple[int, int]]:
        return BudgetError, (self.budget, self.needed)
