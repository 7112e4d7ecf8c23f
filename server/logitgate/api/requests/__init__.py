"""Wire models. They parse and check a body, and know nothing of the server's state."""
