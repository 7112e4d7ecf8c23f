"""Every route of the API."""

from logitgate.api import chat, completions, constraints, playground, responses, status, tokens

ROUTERS = (
    chat.router,
    completions.router,
    responses.router,
    constraints.router,
    tokens.router,
    status.router,
    playground.router,
)
