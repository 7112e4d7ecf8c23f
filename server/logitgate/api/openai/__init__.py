"""OpenAI's API, with the fields of other servers and our own."""
