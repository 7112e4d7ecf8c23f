"""The HTTP front end: OpenAI's wire formats in, generations out, and back."""
