"""Expands a grammar at random. In a rule, `«name»` stands for an expansion of that name."""

import random
import re

# For each name: its leaves, and the rules that go deeper. Alternatives are separated by `¦` or a line end.
Grammar = dict[str, tuple[str, str]]


def alternatives(text: str) -> list[str]:
    return [
        part.strip().replace("␣", " ").replace("⏎", "\n") for part in re.split("[¦\n]", text) if part.strip()
    ]


class Expander:
    def __init__(self, grammar: Grammar) -> None:
        self.rules = {
            name: (alternatives(leaves), alternatives(deeper)) for name, (leaves, deeper) in grammar.items()
        }

    def expand(self, chance: random.Random, name: str, depth: int) -> str:
        leaves, deeper = self.rules[name]
        rule = chance.choice(deeper if deeper and (depth > 0 or not leaves) else leaves)

        def inner(found: re.Match[str]) -> str:
            return self.expand(chance, found[1], chance.randrange(depth) if depth > 0 else 0)

        return re.sub(r"«(\w+)»", inner, rule).replace("∅", "")
