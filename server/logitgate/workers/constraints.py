"""The constraints that one worker has compiled."""

from functools import partial

from cachetools import LRUCache

from logitgate.core.logs import describe_fault
from logitgate.settings import Limits
from logitgate.workers.limits import LimitError, check_source, memory_error, within
from logitgate.workers.messages import CompileRequest, Summary
from logitgate_grammar import (
    Constraint,
    ConstraintError,
    Vocabulary,
    compile_constraint,
    limit_caches,
)
from logitgate_grammar.sources import load_source

QUICK_SECONDS = 0.1
"""The longest that a compile may hold up the answers of a worker that is not for costly ones."""
_BYTES_PER_QUOTED_CHARACTER = 30


class Constraints:
    def __init__(
        self, vocabulary: Vocabulary, limits: Limits, max_bytes: int, seconds: float | None = None
    ) -> None:
        """Half of `max_bytes` is for compiled constraints, and half for what they remember."""
        self._vocabulary = vocabulary
        self._limits = limits
        self._seconds = seconds
        self._cache: LRUCache[CompileRequest, tuple[Constraint, int]] = LRUCache(
            max_bytes // 2, getsizeof=lambda entry: min(entry[1], max_bytes // 2)
        )
        limit_caches(max_bytes // 2)

    def get(self, trial: CompileRequest) -> Constraint:
        """Raises ConstraintError, or Overrun if it takes longer than this worker's seconds."""
        if entry := self._cache.get(trial):
            return entry[0]
        if trial.passages is None:
            constraint = within(self._seconds, partial(self._compile, trial.source_text))
            size = constraint.size_bytes
        else:
            unbound = self.get(CompileRequest(trial.source_text))
            constraint = within(self._seconds, partial(unbound.quoting, *trial.passages))
            size = len(trial.source_text) + _BYTES_PER_QUOTED_CHARACTER * sum(
                map(len, trial.passages)
            )
        self._cache[trial] = constraint, size
        return constraint

    def _compile(self, source_text: str) -> Constraint:
        check_source(source := load_source(source_text), self._limits)
        return compile_constraint(source, self._vocabulary)

    def summary(self, trial: CompileRequest) -> Summary | Exception:
        """An error comes back in a form that can be pickled."""
        try:
            constraint = self.get(trial)
        except ConstraintError as error:
            kind = LimitError if isinstance(error, LimitError) else ConstraintError
            return kind(str(error), error.pointer, error.line, error.column)
        except MemoryError:
            return memory_error(self._limits)
        except Exception as error:
            return RuntimeError(describe_fault(error))
        return Summary(
            *(constraint.min_tokens, constraint.shortest, constraint.warnings),
            constraint.forced_prefix,
            has_quotes=constraint.needs_passages or trial.passages is not None,
            cached_bytes=int(self._cache.currsize),
        )
