"""One read-only query that SQLite compiles against given tables."""
