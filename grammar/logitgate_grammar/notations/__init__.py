"""Reads regex, GBNF, Lark and choices into terms."""
