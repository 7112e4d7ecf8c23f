"""Constraints kept in files, which a request can ask for by name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from logitgate.compiling.constraint_files import KINDS, read_constraint
from logitgate.errors import LogitgateError, StartupError
from logitgate.json_style import JsonStyle
from logitgate_grammar import Gbnf, JsonSchema, LarkGrammar, Source, SqlQuery


@dataclass(frozen=True)
class NamedConstraint:
    path: Path
    source: Source

    @property
    def kind(self) -> str:
        return KINDS[self.path.suffix.lower()]

    @property
    def definition(self) -> Any:
        return getattr(self.source, fields(self.source)[0].name)

    @property
    def description(self) -> str | None:
        """A schema's `description`, or the comment on the first line of a grammar or of SQL."""
        if isinstance(self.source, Gbnf | LarkGrammar | SqlQuery):
            comment = re.match(r"\s*(?:#+|//+|--+)(.*)", self.definition)
            return comment[1].strip() if comment else None
        schema = self.source.schema if isinstance(self.source, JsonSchema) else None
        found = schema.get("description") if isinstance(schema, dict) else None
        return found if isinstance(found, str) else None


def load_named_constraints(folders: Sequence[Path], style: JsonStyle) -> dict[str, NamedConstraint]:
    """A file's stem is its name. Later folders override earlier ones. Raises StartupError."""
    try:
        return {
            name: NamedConstraint(path, read_constraint(path, style=style))
            for folder in folders
            for name, path in _files(folder).items()
        }
    except (LogitgateError, OSError) as error:
        raise StartupError(f"cannot load the named constraints: {error}") from error


def _files(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        is_constraint = path.suffix.lower() in KINDS and not path.name.startswith(".")
        if is_constraint and files.setdefault(path.stem, path) != path:
            raise LogitgateError(f"{files[path.stem]} and {path} have the same name")
    return files
