"""What keeps a server running, and shows how it is doing."""
