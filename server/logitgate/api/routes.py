"""Every route of the API."""

from logitgate.api import chat, completions, constraints, status, tokens

ROUTERS = (chat.router, completions.router, constraints.router, tokens.router, status.router)
