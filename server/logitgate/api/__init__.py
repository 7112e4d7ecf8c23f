"""The HTTP front end: OpenAI's and Anthropic's wire formats in, generations out, and back."""
