"""Single SLS files: an expression, a template of statements, or plain YAML."""

import random

from differential import expressions
from differential.grammar import Expander, Grammar

STATEMENTS: Grammar = {
    "open": ("{% ¦ {% ¦ {%- ¦ {%+", ""),
    "close": ("%} ¦ %} ¦ -%}", ""),
    "gap": ("∅ ¦ ⏎ ¦ ␣ ¦ ⏎␣␣ ¦ ␣⏎⏎", ""),
    "name": ("x ¦ y ¦ item ¦ ns.v ¦ seen", ""),
    "target": ("x ¦ y ¦ item", ""),
    "value": ("«name» ¦ «name» ¦ «count» ¦ «part» ¦ [«name»] ¦ («name» ~ «count») ¦ «name»|default(0)", ""),
    "items": ("[] ¦ [1, 2, 3] ¦ 'ab' ¦ seen[:] ¦ range(«count») ¦ {'k': 1, 'l': 2}", ""),
    "position": (
        "index ¦ index0 ¦ revindex ¦ first ¦ last ¦ length ¦ cycle('o', 'e') ¦ previtem|default('-') ¦ changed(x)",
        "",
    ),
    "body": (
        "«statement»«gap» ¦ «gap»«statement»«statement»",
        "«statement»«gap»«statement» ¦ «gap»«statement»«gap»«body»",
    ),
    "exit": (
        "∅ ¦ ∅ ¦ {% if loop.index == 2 %}{% break %}{% endif %} ¦ {% if loop.first %}{% continue %}{% endif %}",
        "",
    ),
    "statement": (
        """
        t ¦ {{ «value» }} ¦ {{- «value» -}} ¦ {# note #} ¦ {#- note -#} ¦ «open» set «target» = «value» «close» ¦ {{ «any» }}
        «open» set ns.v = «value» «close» ¦ «open» do seen.append(«count») «close» ¦ «open» set x, y = y, «value» «close»
        {% raw %} {{ r }} {% endraw %} ¦ {%- raw -%} r {%- endraw -%} ¦ {{ shown(«value») }} ¦ {{ shown(b=«value», a=1) }}
        {% include 'part.jinja' %} ¦ {% from 'library.jinja' import twice with context %}{{ twice(«value») }}
        {% import 'library.jinja' as library %}{{ library.twice(«value») }}{{ library.size }}
        """,
        """
        «open» if «value» «close»«body»«open» endif «close»
        «open» if «value» == «value» «close»«body»«open» elif «value» «close»«body»«open» else «close»«body»«open» endif «close»
        «open» for «target» in «items» «close»«body»«exit»{{ loop.«position» }}«open» endfor «close»
        «open» for «target» in «items» if «value» «close»«body»«open» else «close»«body»«open» endfor «close»
        «open» with «target» = «value» «close»«body»«open» endwith «close»
        «open» set «target» «close»«body»«open» endset «close»
        «open» filter upper|indent(2) «close»«body»«open» endfilter «close»
        «open» macro m(«target»=«count») «close»«body»«open» endmacro «close»«statement»{{ m() }}{{ m(«value») }}
        «open» call(«target») wrapped(«value») «close»«body»«open» endcall «close»
        «open» load_text as «target» «close»«body»«open» endload «close»
        """,
    ),
}

PRELUDE = (
    "{% set x, y, item, seen, ns = 1, 'y', none, [], namespace(v=0) %}"
    "{% macro shown(a, b=x) %}<{{ a }}|{{ b }}|{{ y }}>{% endmacro %}"
    "{% macro wrapped(a) %}({{ caller(a) }}){% endmacro %}"
)

HEADERS = [
    "",
    "",
    '#jinja2: {"trim_blocks": true}\n',
    '#jinja2: {"trim_blocks": true, "lstrip_blocks": true}\n',
]

# What the statements import.
SHARED = {
    "part.jinja": "[{{ x }} {{ item }}]{% set x = 9 %}\n",
    "library.jinja": "{% set size = 3 %}{% macro twice(v) %}{{ v }}{{ x|default('no') }}{{ v }}{% endmacro %}\n",
}

YAML: Grammar = {
    "scalar": (
        r"""
        a ¦ two words ¦ yes ¦ No ¦ on ¦ y ¦ ~ ¦ null ¦ None ¦ 0 ¦ -0 ¦ +12 ¦ 0644 ¦ -010 ¦ 089 ¦ 0o17 ¦ 0x1f ¦ 0b11 ¦ 1_000 ¦ 0_1 ¦ 22:22
        1:61 ¦ 08:15 ¦ 1:2:3.5 ¦ 1. ¦ .5 ¦ -.5 ¦ 1e3 ¦ 1.0e+3 ¦ 1.5E-2 ¦ 3.10 ¦ 1.2.3 ¦ 99999999999999999999 ¦ 2021-03-09 ¦ 2021-03-09 10:00:00
        'it''s' ¦ "a\tb\u00e9\x41" ¦ '' ¦ "12" ¦ a#b ¦ a #b ¦ a:b ¦ :a ¦ -a ¦ ?a ¦ é ¦ a,b ¦ a"b ¦ !!str 12 ¦ !!int '7' ¦ !!float 1 ¦ !!null x
        !!binary aGk= ¦ !!bool yes ¦ ! 12 ¦ «rare»
        """,
        "",
    ),
    "rare": (
        "= ¦ << ¦ @a ¦ %a ¦ *nowhere ¦ !custom a ¦ a: b ¦ 'open ¦ - a ¦ ∅ ¦ 0x ¦ 0b_ ¦ ._ ¦ +.5 ¦ \\u",
        "",
    ),
    "label": ("a ¦ b ¦ c ¦ d ¦ e ¦ f ¦ g ¦ h ¦ i ¦ j ¦ 'k' ¦ 80 ¦ 1.5 ¦ no ¦ l m ¦ ~ ¦ é", ""),
    "flow": (
        "«scalar» ¦ «scalar» ¦ «scalar» ¦ [] ¦ {} ¦ *map ¦ *list ¦ *word",
        "[«flow», «flow»] ¦ [«flow»,] ¦ {«label»: «flow», «label»: «flow»} ¦ {<<: *map, «label»: «flow»} ¦ {«label»} ¦ [«label»: «flow»]",
    ),
    "style": ("| ¦ |- ¦ |+ ¦ > ¦ >- ¦ >+ ¦ |2", ""),
}

ANCHORS = "base: {map: &map {a: 1, b: [2]}, list: &list [x], word: &word w, other: &other {z: 1}}\n"

jinja = Expander({**expressions.GRAMMAR, **STATEMENTS})
yaml = Expander(YAML)


def expression(chance: random.Random) -> str:
    """Printed as Python would and then quoted, so that its type shows."""
    return "v: {{ [" + jinja.expand(chance, "any", chance.randint(2, 5)) + "]|string|yaml_dquote }}\n"


def printed(chance: random.Random) -> str:
    """Left for YAML to read, as real files do."""
    return "v: {{ " + jinja.expand(chance, "any", chance.randint(0, 3)) + " }}\n"


def statements(chance: random.Random) -> str:
    body = jinja.expand(chance, "body", chance.randint(2, 5))
    shown = "\nv: {{ [text, x, y, seen, ns.v]|string|yaml_dquote }}\n"
    return chance.choice(HEADERS) + PRELUDE + "{% set text %}" + body + "{% endset %}" + shown


def block(chance: random.Random, indent: str, depth: int, is_list: bool = False) -> str:
    lines = []
    for _ in range(chance.randint(1, 3)):
        start = indent + ("-" if is_list else yaml.expand(chance, "label", 0) + ":")
        inner = indent + " " * chance.choice([1, 2, 2, 4])
        match chance.randrange(10 if depth else 7):
            case 0:
                text = [chance.choice(["text", "", "  more", "# kept", "a: b  "]) for _ in range(3)]
                lines += [f"{start} {yaml.expand(chance, 'style', 0)}", *(inner + line for line in text)]
            case 1:
                lines += [f"{start} first", chance.choice(["", indent + "# note"]), inner + "second"]
            case 2 if not is_list:
                lines.append(indent + "<<: " + chance.choice(["*map", "[*map, *other]", "{m: 1}"]))
            case 7 | 8 | 9:
                lines += [start, block(chance, inner, depth - 1, chance.random() < 0.4)]
            case _:
                lines.append(f"{start} {yaml.expand(chance, 'flow', chance.randrange(3))}")
    return "\n".join(lines)


def plain_yaml(chance: random.Random) -> str:
    text = ANCHORS + block(chance, "", 2) + chance.choice(["\n", "\n", "", "\n\n", "\n...\n"])
    return chance.choice(["#!yaml\n", "#!yaml\n---\n", ""]) + text


def generate(chance: random.Random) -> str:
    return chance.choices([expression, printed, statements, plain_yaml], [5, 1, 2, 2])[0](chance)
