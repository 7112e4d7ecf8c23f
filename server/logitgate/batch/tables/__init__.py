"""Reads the rows of each kind of file, and writes them again with more columns."""
