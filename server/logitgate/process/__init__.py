"""The life of the server's process: start, drain and supervision."""
