#!/bin/sh
# A choice, a named grammar and a template. Each prints one reply.
set -eu
URL=${OPENAI_BASE_URL:-http://127.0.0.1:8000/v1}

post() {
    curl -sS --fail-with-body "$URL/$1" -H 'Content-Type: application/json' \
        -H "Authorization: Bearer ${OPENAI_API_KEY:-none}" -d @-
    echo
}

post chat/completions <<'JSON'
{"messages": [{"role": "user", "content": "Is the sky blue?"}], "choice": ["yes", "no"]}
JSON

post chat/completions <<'JSON'
{"messages": [{"role": "user", "content": "Write SQL that counts the rows of the table users."}],
 "constraint": "sql-select", "temperature": 0, "max_tokens": 24}
JSON

post completions <<'JSON'
{"prompt": "A character for a game.\n", "temperature": 0, "max_tokens": 40,
 "template": ["Name: ", {"name": "name", "max_tokens": 6},
              "\nClass: ", {"name": "class", "choice": ["bard", "monk", "thief"]},
              "\nAge: ", {"name": "age", "json_schema": {"type": "integer", "minimum": 16, "maximum": 99}}]}
JSON
