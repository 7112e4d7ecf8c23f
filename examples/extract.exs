# An answer as an Erlang term, with no dependencies: elixir extract.exs
url = System.get_env("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1")
key = System.get_env("OPENAI_API_KEY", "none")

body = ~S"""
{"messages": [{"role": "user", "content": "Rate this review: The kettle is quick and quiet."}],
 "regex": "\\{(positive|negative), [1-5]\\}\\."}
"""

{:ok, _} = Application.ensure_all_started(:inets)
headers = [{~c"authorization", ~c"Bearer #{key}"}]
request = {~c"#{url}/chat/completions", headers, ~c"application/json", body}
{:ok, {{_, 200, _}, _, reply}} = :httpc.request(:post, request, [], body_format: :binary)

# Elixir before 1.18 has no JSON module. This content holds nothing that JSON escapes.
[_, content] = Regex.run(~r/"content":"([^"]*)"/, reply)
{:ok, tokens, _} = content |> String.to_charlist() |> :erl_scan.string()
{:ok, {sentiment, stars}} = :erl_parse.parse_term(tokens)
IO.puts(~s({"sentiment": "#{sentiment}", "stars": #{stars}}))
