"""How SQLite spells names. They are bytes in lower case here, since it folds only ASCII."""

import re
from functools import lru_cache

import regex

RESERVED = frozenset(
    b"""add all alter and as asc autoincrement between by case cast check collate commit constraint
    create cross current_date current_time current_timestamp default deferrable delete desc
    distinct drop else end escape except exists false filter foreign from full glob group having in
    index indexed inner insert intersect into is isnull join left like limit match natural not
    nothing notnull null nulls offset on or order outer over primary raise recursive references
    regexp returning right select set table then to transaction true union unique update using
    values when where window with""".split()
)
"""SQLite's reserved words, and those that it could take for a keyword where a name stands."""
QUOTES = (b'"', b"`")
WORD = re.compile(rb"[\w$\x80-\xff]+")
_BARE = re.compile(rb"[a-z_\x80-\xff][\w\x80-\xff]*")

NEW_NAME = regex.compile(rb'[a-z_]\w{0,63}|"[\w ]{1,63}"|`[\w ]{1,63}`')
_UNGLUED = rb"(?!(?:where|from|having|limit|join|inner|left|union|except|intersect|using)\w)"
BARE_ALIAS = regex.compile(_UNGLUED + b"(?:%b)" % NEW_NAME.pattern)
"""One without AS. Or a model that is denied a column after WHERE would glue another word on."""
SHORT_ALIAS = regex.compile(rb"[a-z]{1,2}[0-9]{0,2}")


@lru_cache(maxsize=1 << 14)
def spellings(name: bytes) -> tuple[bytes, ...]:
    """The plainest first."""
    quoted = tuple(mark + name.replace(mark, 2 * mark) + mark for mark in QUOTES)
    return (name, *quoted) if _BARE.fullmatch(name) and name not in RESERVED else quoted


def name_of(lexeme: bytes) -> bytes | None:
    if lexeme[:1] in QUOTES:
        return lexeme[1:-1].replace(2 * lexeme[:1], lexeme[:1])
    return lexeme if spellings(lexeme)[0] == lexeme else None
