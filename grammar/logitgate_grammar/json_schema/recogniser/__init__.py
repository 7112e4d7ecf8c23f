"""Follows a JSON answer byte by byte, and finds ways to end it."""
