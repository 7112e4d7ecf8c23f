"""The server's processes: how they start, listen and end."""
