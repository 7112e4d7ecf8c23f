"""Decodes one answer under a constraint and a budget. The guarantee is kept here."""
