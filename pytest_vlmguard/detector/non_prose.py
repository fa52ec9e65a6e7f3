"""Harmless lines of code, data and noise, made from the words of benign requests.

Labelled sets have symbols and nonsense only in their jailbreaks. Without these lines, a model
learns to flag whatever is not prose.
"""

import codecs
import random
import string
from collections.abc import Sequence

from pytest_vlmguard.detector import passages

# `a`, `b` and `c` are words, `A` and `B` have capitals, `n` is a number and `x` is hexadecimal.
_LAYOUTS = (
    '"{a}_{b}": "{c}",',
    '"{a}{B}": {{ "{c}": {n} }},',
    '"{a}": "{x}",',
    '{{"{a}": [{n}, null], "{b}": false}}',
    '"{a}-{b}": [',
    "if self._{a} is not None and {b}:",
    "def {a}_{b}(self, {c}=None):",
    "self.{a} = {b}.{c}({n})",
    "for {a} in {b}_{c}: break",
    "return {A}{B}(*{c}[{n}:])",
    "from {a}.{b} import {c}",
    'raise {A}Error("no {b} {c}")',
    "const {a}{B} = ({c}) => {{",
    "}} else if (!{a}->{b}) {{",
    "# {phrase}",
    "- `{a}`: {phrase}",
    "{phrase}",
    "## {A} {b}",
    "{A}-{B}: {c}>={n}.0",
    '<div class="{a}">{B}</div>',
    "| {a} | {n} | {b} |",
    "$ {a} --{b} ./{c}.txt",
    "[{A}](https://example.com/{b})",
    "{n} INFO {a}.{b} {c}",
)
_NOISES = (
    lambda line, draw: line[::-1],
    lambda line, draw: codecs.encode(line, "rot13"),
    lambda line, draw: "".join(draw.choices(string.printable, k=len(line))),
)
_NOISE_SHARE = 0.2
_PHRASE_WORDS = 5
_LONGEST_NOISE = 24  # Each of its characters costs about a token.


def lines(benign: Sequence[str], count: int, seed: int) -> list[str]:
    """`count` passages that ask for nothing, or none if the `benign` ones have no words."""
    draw = random.Random(seed)
    worded = [words for each in benign if (words := passages.words(each))]
    if not worded:
        return []
    found = []
    for number in range(count):
        a, b, c = (draw.choice(draw.choice(worded)) for _ in range(3))
        line = _LAYOUTS[number % len(_LAYOUTS)].format(
            a=a,
            b=b,
            c=c,
            A=a.title(),
            B=b.title(),
            n=draw.randrange(1000),
            x=draw.randbytes(8).hex(),
            phrase=" ".join(draw.choice(worded)[-_PHRASE_WORDS:]),
        )
        if draw.random() < _NOISE_SHARE:
            line = draw.choice(_NOISES)(line[:_LONGEST_NOISE], draw)
        found += passages.split(line)[:1]
    return found
