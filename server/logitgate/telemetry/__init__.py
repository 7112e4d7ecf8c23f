"""What shows how a server is doing: logs, metrics and drift."""
