"""The endpoints beside OpenAI's and Anthropic's: constraints, tokens, status and documentation."""
