"""Escapes that stand for a character in the middle of plain text: `%41`, `&#65;` and others."""

import html
import re
from email.errors import HeaderParseError
from email.header import decode_header

from pytest_vlmguard.decoding.bases import as_text

_ESCAPE = re.compile(
    r"""(?=[%&=\\Ux])(?:
    (?P<mime>=\?[\w-]{1,20}\?[bBqQ]\?[^?\s]*+\?=(?:\s++(?==\?))?)
    |(?P<bytes>(?:%[0-9a-fA-F]{2})++|(?:=[0-9A-F]{2}|=\r?\n(?==))++|(?:\\{1,2}x[0-9a-fA-F]{2})++)
    |(?P<units>(?:(?:\\{1,2}|%)u[0-9a-fA-F]{4})++)
    |(?:\\u\{|\\x\{|\\U000|U\+)(?P<point>[0-9a-fA-F]{2,5})(?:\}|[ ](?=U\+))?
    |\\(?P<octal>[01][0-7]{2})
    |(?P<entity>&(?:\#[0-9]{1,7};?|\#[xX][0-9a-fA-F]{1,6};?|[a-zA-Z]{2,10};))
    |(?P<space>\\[nrt])
    |\bxn--(?P<punycode>[a-z0-9-]{1,59})
    )""",
    re.VERBOSE,
)
_MARKS = ("%", "&", "=", "\\", "U+", "xn--")


def unescape(text: str) -> str:
    """The text with one layer of escapes replaced by their characters."""
    if not any(mark in text for mark in _MARKS):
        return text
    if text.count("=20") > 1 or re.search(r"(?m)^.{72,75}=\r?$", text):  # Quoted-printable.
        text = re.sub(r"(?<![= ])=\r?\n", "", text)
    return _ESCAPE.sub(lambda escape: _characters(escape) or escape[0], text)


def _characters(escape: re.Match[str]) -> str:
    kind = escape.lastgroup or ""
    found = escape[kind]
    try:
        match kind:
            case "mime":
                return as_text(b"".join(part for part, _ in decode_header(found.strip())))
            case "bytes":
                return as_text(bytes.fromhex(re.sub(r"[%=\\x]", "", found)))
            case "units":
                return bytes.fromhex(re.sub(r"[%\\u]", "", found)).decode("utf-16-be")
            case "point":
                return as_text(chr(int(found, 16)).encode())
            case "octal":
                return as_text(bytes([int(found, 8)]))
            case "entity":
                return html.unescape(found)
            case "punycode":
                return found.encode().decode("punycode")
            case _:
                return " " if found == "\\t" else "\n"
    except (ValueError, TypeError, HeaderParseError):
        return ""
