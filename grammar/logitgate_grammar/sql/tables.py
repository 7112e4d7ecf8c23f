"""Reads tables and their columns from CREATE statements, with sqlglot. Nothing is executed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

from sqlglot import exp
from sqlglot.dialects import TSQL, Dialect, MySQL, Postgres, SQLite
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from ..errors import ConstraintError

Tables = dict[bytes, tuple[bytes, ...]]
MAX_TABLES, MAX_COLUMNS = 1000, 10_000
_DIALECTS = (SQLite(), MySQL(), Postgres(), TSQL())
_VERBS = (TokenType.CREATE, TokenType.ALTER, TokenType.DROP)
_NOUNS = (TokenType.TABLE, TokenType.VIEW)
_OF_COLUMNS = ("RENAME", "COLUMN", "CHANGE")


def read_tables(text: str, warnings: list[str]) -> Tables:
    """The first dialect that reads all of it counts. Raises ConstraintError."""
    faults = []
    for dialect in _DIALECTS:
        try:
            with _unlogged():
                statements = list(_statements(text.removeprefix("\ufeff"), dialect))
        except SqlglotError as error:
            faults.append(_located(error))
        else:
            return _checked(_applied(statements, warnings))
    raise max(faults, key=lambda fault: (fault.line or 0, fault.column or 0))


@contextmanager
def _unlogged() -> Iterator[None]:
    """sqlglot's warnings quote the caller's text."""
    logger, drop = logging.getLogger("sqlglot"), lambda record: False
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)


def _statements(text: str, dialect: Dialect) -> Iterator[exp.Expr]:
    """Only those about tables and views, so that the rest of a dump does no harm."""
    for _, group in groupby(dialect.tokenize(text), lambda t: t.token_type == TokenType.SEMICOLON):
        first, *rest = tokens = list(group)
        if first.token_type in _VERBS and any(t.token_type in _NOUNS for t in rest[:4]):
            statement = dialect.parser().parse(tokens, text)[0]
            if statement and not isinstance(statement, exp.Command):
                yield statement
            elif first.token_type == TokenType.CREATE or _changes_columns(tokens):
                raise ParseError.new("", "Unsupported syntax", first.line, 1)


def _changes_columns(tokens: list[Token]) -> bool:
    words = [token.text.upper() for token in tokens]
    return any(word in _OF_COLUMNS for word in words) and words.count("ALTER") < 2


def _located(error: SqlglotError) -> ConstraintError:
    if not (isinstance(error, ParseError) and error.errors):
        return ConstraintError("The tables cannot be read: a quotation or a comment is not closed.")
    first = error.errors[0]
    line, column, near = first["line"], first["col"], first.get("highlight") or ""
    place = f"At line {line}, column {column}" + f", near {near[:40]!r}" * bool(near)
    return ConstraintError(f"{place}: this statement cannot be read.", None, line, column)


def _applied(statements: list[exp.Expr], warnings: list[str]) -> dict[str, list[str]]:
    tables: dict[str, list[str]] = {}
    for statement in statements:
        if (table := statement.find(exp.Table)) is None:
            continue
        if isinstance(statement, exp.Drop):
            tables.pop(_folded(table.name), None)
        elif isinstance(statement, exp.Alter):
            _alter(tables, _folded(table.name), statement)
        elif columns := _columns(statement):
            tables[_folded(statement.this.find(exp.Table).name)] = columns
        else:
            warnings.append(f"{table.name!r:.80} is left out, since it does not name its columns.")
    return tables


def _columns(create: exp.Expr) -> list[str]:
    if isinstance(create.this, exp.Schema):
        listed = create.this.expressions
        return [_folded(e.name) for e in listed if isinstance(e, exp.ColumnDef | exp.Identifier)]
    names = create.expression.named_selects if isinstance(create.expression, exp.Query) else []
    return [] if "*" in names else [_folded(name) for name in names if name]


def _alter(tables: dict[str, list[str]], name: str, alter: exp.Alter) -> None:
    for action in alter.actions if name in tables else ():
        if isinstance(action, exp.ColumnDef):
            tables[name].append(_folded(action.name))
        elif isinstance(action, exp.AlterRename | exp.RenameColumn) or (
            action.args.get("kind") == "COLUMN" or action.args.get("rename_from")
        ):
            raise ConstraintError(
                f"An ALTER renames or drops a part of {name!r:.80}. Send the table as it is now."
            )


def _folded(name: str) -> str:
    return name.encode().lower().decode()


def _checked(tables: dict[str, list[str]]) -> Tables:
    if not tables:
        raise ConstraintError("There is no CREATE TABLE statement that names a column.")
    if len(tables) > MAX_TABLES or sum(map(len, tables.values())) > MAX_COLUMNS:
        raise ConstraintError(f"The limits are {MAX_TABLES:,} tables and {MAX_COLUMNS:,} columns.")
    return {
        name.encode(): tuple(column.encode() for column in dict.fromkeys(columns) if column)
        for name, columns in tables.items()
    }
