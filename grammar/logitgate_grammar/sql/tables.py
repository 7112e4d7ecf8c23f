"""Reads tables and their columns from CREATE statements, with sqlglot. Nothing is executed."""

import logging
import re
from collections.abc import Iterator
from itertools import chain, groupby, pairwise

from sqlglot import exp
from sqlglot.dialects import TSQL, Dialect, MySQL, Postgres, SQLite
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from ..errors import ConstraintError
from ..terms.chars import SPECIAL, CharSet

Tables = dict[bytes, tuple[bytes, ...]]
MAX_TABLES, MAX_COLUMNS = 1000, 10_000
_DIALECTS = (SQLite(), MySQL(), Postgres(), TSQL())
_VERBS = (TokenType.CREATE, TokenType.ALTER, TokenType.DROP)
_NOUNS = (TokenType.TABLE, TokenType.VIEW)
_OF_COLUMNS = ("RENAME", "COLUMN", "CHANGE")
_OF_INDEXES = ("KEY", "INDEX", "FULLTEXT", "SPATIAL")
_OF_CONSTRAINTS = ("CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "UNIQUE", "CHECK", "DEFAULT")
_ONE_NAME = re.compile(r"\s*(\S+|[\"`\[].*)\s*")


def read_tables(text: str, warnings: list[str]) -> Tables:
    """The first dialect that reads all of it counts. Raises ConstraintError."""
    if SPECIAL & CharSet.of(set(text)):
        raise ConstraintError("The tables cannot be read: their text has a lone surrogate.")
    faults = []
    # sqlglot's warnings quote the caller's text.
    logger, drop = logging.getLogger("sqlglot"), lambda record: False
    for dialect in _DIALECTS:
        logger.addFilter(drop)
        try:
            statements = list(_statements(text.removeprefix("\ufeff"), dialect))
        except SqlglotError as error:
            faults.append(_located(error))
        else:
            return _checked(_applied(statements, warnings))
        finally:
            logger.removeFilter(drop)
    raise max(faults, key=lambda fault: (fault.line or 0, fault.column or 0))


def _statements(text: str, dialect: Dialect) -> Iterator[exp.Expr]:
    """Only those about tables and views, so that the rest of a dump does no harm."""
    for _, group in groupby(dialect.tokenize(text), lambda t: t.token_type == TokenType.SEMICOLON):
        first, *rest = tokens = list(group)
        if first.token_type in _VERBS and any(t.token_type in _NOUNS for t in rest[:4]):
            before_last = " ".join(token.text.upper() for token in rest[-4:-1])
            if first.token_type == TokenType.ALTER and before_last.endswith((" ADD", "ADD COLUMN")):
                tokens += dialect.tokenize("TEXT")  # sqlglot cannot add a column with no type
            statement = dialect.parser().parse(tokens, text)[0]
            if statement and not isinstance(statement, exp.Command):
                yield statement
            elif first.token_type == TokenType.CREATE or _changes_columns(tokens):
                raise ParseError.new("", "Unsupported syntax", first.line, 1)


def _changes_columns(tokens: list[Token]) -> bool:
    words = [token.text.upper() for token in tokens]
    added = (after for word, after in pairwise(words) if word == "ADD")
    adds_one = any(word not in (*_OF_INDEXES, *_OF_CONSTRAINTS) for word in added)
    return (adds_one or any(word in _OF_COLUMNS for word in words)) and words.count("ALTER") < 2


def _located(error: SqlglotError) -> ConstraintError:
    if not (isinstance(error, ParseError) and error.errors):
        return ConstraintError("The tables cannot be read: a quotation or a comment is not closed.")
    first = error.errors[0]
    line, column, near = first["line"], first["col"], first.get("highlight") or ""
    place = f"At line {line}, column {column}" + f", near {near[:40]!r}" * bool(near)
    return ConstraintError(f"{place}: this statement cannot be read.", None, line, column)


def _applied(statements: list[exp.Expr], warnings: list[str]) -> Tables:
    tables: Tables = {}
    for statement in statements:
        if (table := (statement.this or statement).find(exp.Table)) is None:
            continue
        if isinstance(statement, exp.Drop):
            for dropped in statement.find_all(exp.Table):
                tables.pop(_folded(dropped.name), None)
        elif isinstance(statement, exp.Alter):
            _alter(tables, table.name, statement)
        elif not any(columns := _inherited(statement, tables) + _columns(statement)):
            warnings.append(f"{table.name!r:.80} is left out, since it does not name its columns.")
        elif (name := _folded(table.name)) not in tables or not statement.args.get("exists"):
            tables[name] = columns
    return tables


def _inherited(create: exp.Expr, tables: Tables) -> tuple[bytes, ...]:
    """By INHERITS or LIKE, and not declared again."""
    clauses = create.find_all(exp.InheritsProperty, exp.LikeProperty)
    parents = (_folded(each.name) for clause in clauses for each in clause.find_all(exp.Table))
    own = set(_columns(create))
    return tuple(
        {name: None for each in parents for name in tables.get(each, ()) if name not in own}
    )


def _columns(create: exp.Expr) -> tuple[bytes, ...]:
    """A computed one has an empty name. It still counts towards the width of a star."""
    if isinstance(create.this, exp.Schema):
        return tuple(_folded(each.name) for each in create.this.expressions if _is_column(each))
    selects = create.expression.selects if isinstance(create.expression, exp.Query) else []
    results = [each.unnest() for each in selects]
    names = (r.output_name if isinstance(r, exp.Alias | exp.Column) else "" for r in results)
    return () if any(r.is_star for r in results) else tuple(map(_folded, names))


def _is_column(item: exp.Expr) -> bool:
    """In other dialects, MySQL's `KEY k (a)` passes for a column of the type `k(a)`."""
    if isinstance(item, exp.ColumnDef) and item.name.upper() in _OF_INDEXES:
        sizes = (each.this for each in item.find_all(exp.DataTypeParam))
        return all(isinstance(size, exp.Literal) or size.name == "MAX" for size in sizes)
    return isinstance(item, exp.ColumnDef | exp.Identifier | exp.Literal)


def _alter(tables: Tables, table: str, alter: exp.Alter) -> None:
    name = _folded(table)
    lists = (each.expressions if isinstance(each, exp.Schema) else [each] for each in alter.actions)
    for action in chain(*lists) if name in tables else ():
        is_bare_drop = action.name == "DROP" and _ONE_NAME.fullmatch(action.text("expression"))
        is_of_column = action.args.get("kind") == "COLUMN" or action.args.get("rename_from")
        if _is_column(action) and _folded(action.name) not in tables[name]:
            tables[name] += (_folded(action.name),)
        elif isinstance(action, exp.AlterRename | exp.RenameColumn) or is_of_column or is_bare_drop:
            raise ConstraintError(
                f"An ALTER renames or drops a part of {table!r:.80}. Send the table as it is now."
            )


def _folded(name: str) -> bytes:
    return name.encode().lower()


def _checked(tables: Tables) -> Tables:
    if not tables:
        raise ConstraintError("There is no CREATE TABLE statement that names a column.")
    if len(tables) > MAX_TABLES or sum(map(len, tables.values())) > MAX_COLUMNS:
        raise ConstraintError(f"The limits are {MAX_TABLES:,} tables and {MAX_COLUMNS:,} columns.")
    return tables
