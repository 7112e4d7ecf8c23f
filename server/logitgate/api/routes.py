"""Every route of the API."""

from logitgate.api import chat, completions, status

ROUTERS = (chat.router, completions.router, status.router)
