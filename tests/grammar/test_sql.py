"""`SqlQuery`, with SQLite as the judge."""

import logging
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitgate_grammar import (
    Concatenation,
    ConstraintError,
    Named,
    SqlQuery,
    Text,
    compile_constraint,
)
from logitgate_grammar.sql.parser import Point, ending
from logitgate_grammar.sql.scopes import Catalog, Scope
from logitgate_grammar.sql.state import SqlState
from logitgate_grammar.sql.tables import read_tables
from tests.grammar.models import hostile, run, wanting

TABLES = """
CREATE TABLE Customers (id INTEGER PRIMARY KEY, Name TEXT, city TEXT, "Größe" REAL);
CREATE TABLE orders (id INT, customer_id INT, total REAL, "order" INT, "unit price" REAL,
                     FOREIGN KEY (customer_id) REFERENCES Customers (id));
CREATE TABLE notes (customer_id, text);
"""
GOOD = [
    "select NAME from customers",
    "SELECT c.name, SUM(o.total) AS spent\nFROM customers c\n"
    "  LEFT JOIN orders o ON o.customer_id = c.id\n"
    "GROUP BY c.name HAVING spent > 1.5 ORDER BY 2 DESC NULLS LAST LIMIT 3 OFFSET 1;",
    "SELECT name, (SELECT count(*) FROM orders o WHERE o.customer_id = c.id) n FROM customers c;",
    "SELECT name FROM customers WHERE NOT EXISTS (SELECT 1 FROM notes WHERE customer_id = id);",
    "SELECT CASE WHEN total > 9 THEN 'O''Neil' ELSE 'é' END, `order`, \"unit price\" FROM orders;",
    "WITH t AS (SELECT city, count(*) AS n FROM customers GROUP BY city) SELECT avg(n) FROM t;",
    "SELECT *\nFROM notes UNION ALL SELECT id, city FROM customers ORDER BY 1;",
    "SELECT name, rank() OVER (PARTITION BY city ORDER BY Größe) FROM customers;",
    "SELECT text, total FROM orders JOIN notes USING (customer_id) WHERE id IN (1, 2);",
    "SELECT x.city FROM (SELECT city FROM customers) AS x WHERE CAST(city AS text) LIKE 'a%';",
]
BAD = [
    "SELECT age FROM customers",
    "SELECT total FROM customers",
    "SELECT id FROM customers, orders",
    "SELECT o.name FROM orders o",
    "SELECT x.id FROM orders",
    "SELECT order FROM orders",
    "SELECT id FROM orders WHERE count(*) > 1",
    "SELECT sum(count(*)) FROM orders",
    "SELECT count(*) AS n FROM orders WHERE n > 1",
    "SELECT id FROM orders ORDER BY count(*)",
    "SELECT id FROM orders ORDER BY 2",
    "SELECT id FROM orders ORDER BY (id AND 0)",
    "SELECT 2 GROUP BY 1 ORDER BY count(*) OVER ()",
    "SELECT id FROM orders UNION SELECT * FROM notes",
    "SELECT 1 WHERE 1 IN (SELECT id, total FROM orders)",
    "SELECT 1 FROM orders a LEFT JOIN notes b ON c.id = 1 JOIN customers c",
    "SELECT s.`true` FROM (SELECT id AS `true` FROM orders) s",
    "WITH t AS (SELECT 1 random) SELECT s.random FROM (SELECT random + 1, random() FROM t) s",
    'WITH t AS (SELECT 1 "null") SELECT s."null" FROM (SELECT "null" + 1, null FROM t) s',
    "SELECT 1 --1",
    "SELECT 1 FROM orders WHEREtotal",
    'SELECT 1 FROM customers WHERE name = "city"',
    "SELECT 1; DROP TABLE orders",
    "DELETE FROM orders",
]


@pytest.fixture(scope="module")
def fault_in():
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(TABLES)

        def fault_in(query):
            try:
                database.execute(f"EXPLAIN {query}")
            except sqlite3.Error as error:
                return f"{error}: {query}"

        yield fault_in


@pytest.fixture(scope="module")
def constraint(vocabulary):
    return compile_constraint(SqlQuery(TABLES), vocabulary)


@pytest.mark.parametrize("query", GOOD)
def test_a_model_can_write(constraint, vocabulary, fault_in, query):
    text, outcome = run(constraint, wanting(vocabulary, query), 200)
    assert (text, outcome.vetoes, fault_in(query)) == (query, 0, None)
    assert compile_constraint(SqlQuery("*"), vocabulary).accepts(query.replace("öß", "oss"))


@pytest.mark.parametrize("query", BAD)
def test_it_refuses(constraint, query):
    assert not constraint.accepts(query)


@given(st.sampled_from(GOOD + BAD), st.integers(2, 50))
def test_any_query_compiles_under_any_budget(constraint, vocabulary, fault_in, query, budget):
    assert fault_in(run(constraint, wanting(vocabulary, query), budget)[0]) is None


@given(st.randoms(use_true_random=True), st.integers(2, 40))
def test_a_hostile_models_query_compiles_in_a_slot(vocabulary, fault_in, slotted, chance, budget):
    text, _ = run(slotted, hostile(vocabulary, chance), slotted.min_tokens + budget)
    assert fault_in(text.removeprefix("SQL: ").removesuffix("\n#")) is None


@pytest.fixture(scope="module")
def slotted(vocabulary):
    parts = [Text("SQL: "), Named(SqlQuery(TABLES), "query"), Text("\n#")]
    return compile_constraint(Concatenation(parts), vocabulary)


def walk(chance, length):
    """Random lexemes reach far more of the grammar than random tokens. Gives each way to stop."""
    state, text = SqlState(Point.start(Scope(Catalog(read_tables(TABLES, []))))), b""
    tastes = {}
    for _ in range(length):
        options = [[*each.terminal.listed(each.scope)] for each in state.point.expected]
        words = [chance.choice(each) for each in options if each] + [b"0", b"1", b"2", b"a", b"id"]
        weights = [tastes.setdefault(word, chance.random() ** 4) for word in words]
        word = chance.choices(words, weights)[0]
        following = word != b";" and state.feed(word + b" ")
        if following and ending(following.point) is not None:
            state, text = following.ended(), text + word + b" "
            yield (text + next(state.endings())).decode()


@given(st.randoms(use_true_random=True))
def test_all_that_the_parser_takes_compiles(fault_in, chance):
    assert [*filter(None, map(fault_in, walk(chance, 80)))][:1] == []


@pytest.mark.parametrize(
    "nest",
    [
        "(",
        "- ",
        "1 OR 1 AND NOT 1 = 1 < 1 + 1 * 1 || -(",
        "coalesce(1, ",
        "CASE 1 WHEN 1 THEN 1 WHEN 1 THEN ",
        "(SELECT 1 FROM notes GROUP BY text HAVING 1 BETWEEN 1 AND ",
        "1 IN (SELECT 1 UNION SELECT 1 FROM notes WHERE ",
        "1 FROM notes JOIN (SELECT ",
        "1 + ",
    ],
)
def test_nothing_is_deeper_than_sqlite_takes(fault_in, nest):
    state, text = (
        SqlState(Point.start(Scope(Catalog(read_tables(TABLES, []))))).feed(b"SELECT "),
        "SELECT ",
    )
    while (deeper := state.feed(nest.encode())) and next(deeper.endings(), None) is not None:
        state, text = deeper, text + nest
    assert text.count(nest) > 2 and fault_in(text + next(state.endings()).decode()) is None


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffcreate table T (A, b);\r\nINSERT INTO T VALUES (1, ';');",
        "DROP TABLE IF EXISTS `t`; CREATE TABLE `t` (`a` int(11) unsigned NOT NULL AUTO_INCREMENT, "
        "`b` enum('x') COMMENT 'it\\'s', KEY `k` (`a`)) ENGINE=InnoDB DEFAULT CHARSET=utf8;",
        "SET x = 0; CREATE TABLE public.t (a serial, b text[] DEFAULT '{}'::text[]); "
        "ALTER TABLE public.t OWNER TO me; "
        "ALTER TABLE ONLY public.t ADD CONSTRAINT p PRIMARY KEY (a);",
        "CREATE TABLE [dbo].[t] ([a] INT IDENTITY(1,1), [b] NVARCHAR(MAX));",
        "CREATE TABLE t (a INT PRIMARY KEY) WITHOUT ROWID; ALTER TABLE t ADD COLUMN b TEXT; "
        "CREATE INDEX i ON t (b);",
        "CREATE VIEW t AS SELECT x.a, count(*) AS b FROM x",
        "CREATE TABLE t (a INT, b INT, KEY k (a), INDEX date (b)); ALTER TABLE t ADD KEY l (b)",
        "CREATE TABLE t (a, b); CREATE TABLE IF NOT EXISTS t (c)",
        "CREATE TABLE t (a, b); CREATE TABLE u (a); CREATE TABLE v (a); DROP TABLE u, v",
        "CREATE TABLE t (a); ALTER TABLE t ADD b",
        "CREATE TABLE t (a); ALTER TABLE t ADD COLUMN b",
        "CREATE TABLE t (a); ALTER TABLE t ADD b INT; ALTER TABLE t ADD IF NOT EXISTS b INT",
        "CREATE TABLE t (a, 'b')",
        "CREATE TABLE u (a INT); CREATE TABLE t (b INT) INHERITS (u); DROP TABLE u",
        "CREATE TABLE u (a INT); CREATE TABLE t (LIKE u, b INT); DROP TABLE u",
        "CREATE TABLE t (a, b); ALTER TABLE t WITH CHECK ADD FOREIGN KEY (a) REFERENCES t (b)",
        "CREATE TABLE t (a, b); ALTER TABLE t DROP PRIMARY KEY",
    ],
)
def test_tables_are_read_from_a_dump_in_any_dialect(text, caplog):
    with caplog.at_level(logging.INFO):
        assert read_tables(text, []) == {b"t": (b"a", b"b")}
    assert not caplog.text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no CREATE TABLE"),
        ("SELECT 1", "no CREATE TABLE"),
        ("CREATE TABLE t (a);\nCREATE TABLE u (a INT,, (", "line 2"),
        ("CREATE TABLE t (a DEFAULT 'x)", "not closed"),
        ("CREATE TABLE t (a, b); ALTER TABLE t DROP COLUMN b", "as it is now"),
        ("CREATE TABLE t (a, b); ALTER TABLE t RENAME COLUMN b TO c", "as it is now"),
        ("CREATE TABLE t (a, b); ALTER TABLE t DROP b", "as it is now"),
        ("CREATE TABLE t (a); ALTER TABLE t ADD b UNSIGNED BIG INT", "cannot be read"),
        ("CREATE TABLE t (\ud800)", "surrogate"),
    ],
)
def test_bad_tables_are_refused(vocabulary, text, words):
    with pytest.raises(ConstraintError, match=words):
        compile_constraint(SqlQuery(text), vocabulary)


def test_a_column_may_be_called_key():
    tables = read_tables("CREATE TABLE t (key VARCHAR(9), [index] NVARCHAR(MAX))", [])
    assert tables == {b"t": (b"key", b"index")}


def test_a_views_computed_columns_have_no_name_and_count_in_its_star(vocabulary):
    view = "CREATE VIEW v AS SELECT a, a + 1, CAST(b AS INT), t.a FROM t"
    constraint = compile_constraint(SqlQuery(f"CREATE TABLE t (a, b); {view}"), vocabulary)
    assert constraint.accepts("SELECT * FROM v UNION SELECT a, 2, 3, 4 FROM v")
    assert not constraint.accepts("SELECT * FROM v UNION SELECT 1, 2")
    assert not constraint.accepts("SELECT b FROM v")
