"""Recognises the grammars that `strategies` makes, by a method of its own: sets of spans."""

import ast
import re


def recognises(grammar, text):
    bodies = dict(line.split(" ::= ") for line in grammar.splitlines())
    spans = {name: set() for name in bodies}
    while True:
        grown = {name: _Spans(body, spans, text).alternatives() for name, body in bodies.items()}
        if grown == spans:
            return (0, len(text)) in spans["root"]
        spans = grown


def _join(left, right):
    ends = {}
    for start, end in right:
        ends.setdefault(start, []).append(end)
    return {(start, end) for start, middle in left for end in ends.get(middle, ())}


class _Spans:
    def __init__(self, body, rules, text):
        self.tokens = [*re.findall(r'"[^"]*"|\[.*?\]|\{.*?\}|\w+|\S', body), ")"]
        self.rules, self.text = rules, text
        self.empty = {(at, at) for at in range(len(text) + 1)}

    def alternatives(self):
        found, current = set(), self.empty
        while (token := self.tokens.pop(0)) != ")":
            if token == "|":
                found, current = found | current, self.empty
            else:
                current = _join(current, self.repeated(self.symbol(token)))
        return found | current

    def symbol(self, token):
        if token == "(":
            return self.alternatives()
        if token in self.rules:
            return self.rules[token]
        pattern = re.compile(token if token[0] == "[" else ast.literal_eval(token))
        matches = (pattern.match(self.text, at) for at in range(len(self.text) + 1))
        return {match.span() for match in matches if match}

    def repeated(self, once):
        if self.tokens[0][0] not in "*+?{":
            return once
        twice, many = _join(once, once), self.empty
        while (more := many | _join(many, once)) != many:
            many = more
        return {
            "*": many,
            "+": _join(once, many),
            "?": self.empty | once,
            "{2}": twice,
            "{0,2}": self.empty | once | twice,
            "{2,}": _join(twice, many),
        }[self.tokens.pop(0)]
