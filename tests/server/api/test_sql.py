TABLES = "CREATE TABLE pets (name TEXT, age INT);"
QUERY = "SELECT name FROM pets WHERE age > 3;"


def test_the_model_is_shown_the_tables_and_held_to_them(client, engine):
    engine.script = QUERY
    assert client.text(sql=TABLES) == QUERY and TABLES in engine.prompt
    engine.script, engine.shows_wishes = QUERY.replace("age", "weight"), True
    choice = client.choice(sql=TABLES, max_tokens=20)
    assert "weight" not in choice.message.content and choice.overruled[0]["keyword"] == "sql"


def test_a_query_in_a_slot(client, engine):
    engine.script = f"```sql\n{QUERY}\n```"
    choice = client.choice(template=["```sql\n", {"name": "query", "sql": TABLES}, "\n```"])
    assert choice.slots == {"query": QUERY} and TABLES in engine.prompt


def test_a_file_of_tables_is_a_named_constraint(client_with, engine, tmp_path):
    (tmp_path / "pets.sql").write_text(f"-- Our pets.\r\n{TABLES}", "utf-16")
    client, engine.script = client_with(constraints=tmp_path), QUERY
    assert client.text(constraint="pets") == QUERY and TABLES in engine.prompt
    assert client.http.get("/v1/constraints/pets").json()["description"] == "Our pets."


def test_text_without_a_table_is_refused(client):
    assert client.refusal(sql="")["param"] == "sql"
