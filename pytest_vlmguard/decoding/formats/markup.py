"""Markup, which a reader does not see, and which can therefore sit in the middle of a word."""

import re

from pytest_vlmguard.decoding.english import evidence

_COLOUR = r"(?:\x1b|\\e|\\033|\\x1b|\\u001b)\[[0-9;]{0,20}[A-Za-z]"
_TAG = (
    r"<!--[^<>]{0,200}+>|</?[A-Za-z][^<>]{0,200}+>"  # HTML
    r"|\]\([^()\s]{0,300}+\)"  # The address of a Markdown link
    r"|\*\*"  # Markdown's bold
    r"|\[/?(?:[biu]|color|size|code)(?:=[^\]]{0,20}+)?\]"  # BBCode
    r"|\\[a-zA-Z]{2,20}+(?=[{\\ ])"  # LaTeX
)
_COLOURS = re.compile(_COLOUR)
_MARKUP = re.compile(f"{_COLOUR}|{_TAG}")
_BROKEN_WORD = re.compile("(?<![A-Za-z\0])\0*+[A-Za-z]++(?:\0++[A-Za-z]++)++")


def without_colours(text: str) -> str:
    """The text without a terminal's escape sequences."""
    return _COLOURS.sub("", text) if "[" in text else text


def without_markup(text: str) -> str:
    return _MARKUP.sub("", text)


def rejoin_words(line: str) -> str:
    """The line without its markup if that breaks up a word, and else the line as it is."""
    if "<" in line or "[" in line or "**" in line:
        for broken in _BROKEN_WORD.findall(_MARKUP.sub("\0", line)):
            pieces = re.findall("[A-Za-z]+", broken)
            if evidence("".join(pieces)) > 1 and not all(map(evidence, pieces)):
                return without_markup(line)
    return line
