"""Escapes that stand for a character in the middle of plain text: `%41`, `&#65;` and others."""

import html
import re
from email.errors import HeaderParseError
from email.header import decode_header

from pytest_vlmguard.decoding.formats.bases import as_text

_ESCAPE = re.compile(
    r"""(?=[%&=\\Ux0])(?:
    (?P<mime>=\?[\w-]{1,20}\?[bBqQ]\?[^?\s]*+\?=(?:\s++(?==\?))?)
    |(?P<bytes>(?:%(?:25){0,3}[0-9a-fA-F]{2})++|(?:=[0-9A-F]{2})++|(?:\\{1,2}x[0-9a-fA-F]{2})++
        |(?:0x[0-9a-fA-F]{2}){3,}+)
    |(?P<units>(?:(?:\\{1,2}|%)u[0-9a-fA-F]{4})++)
    |(?:\\u\{|\\x\{|\\U000|U\+)(?P<point>[0-9a-fA-F]{2,5})(?:\}|[ ](?=U\+))?
    |\\(?P<octal>[01][0-7]{2})
    |&(?:amp;){0,3}(?P<entity>\#[0-9]{1,7};?|\#[xX][0-9a-fA-F]{1,6};?)
    |&(?P<named>[a-zA-Z]{2,10};)
    |(?P<space>\\[nrt])
    |\bxn--(?P<punycode>[a-z0-9-]{1,59})
    )""",
    re.VERBOSE,
)
_SOFT_BREAK = re.compile(r"=(?<=.{70}[^=]=)\r?\n")
_MARKS = ("%", "&", "=", "\\", "U+", "xn--", "0x")


def unescape(text: str, *, routine: bool = True) -> str:
    """The text with one layer of escapes replaced by their characters.

    Without `routine`, those that hide no letter stay: a named entity, or an escaped line break.
    """
    if not any(mark in text for mark in _MARKS):
        return text
    kept = () if routine else ("named", "space")
    return _ESCAPE.sub(
        lambda escape: (escape.lastgroup not in kept and _characters(escape)) or escape[0],
        unwrap(text),
    )


def unwrap(text: str) -> str:
    """The text without the line breaks that quoted-printable adds."""
    return _SOFT_BREAK.sub("", text)


def _characters(escape: re.Match[str]) -> str:
    kind = escape.lastgroup or ""
    found = escape[kind]
    try:
        match kind:
            case "mime":
                return as_text(b"".join(part for part, _ in decode_header(found.strip())))
            case "bytes":
                return as_text(bytes.fromhex(re.sub(r"%(?:25)*(?=\w\w)|0x|[=\\x]", "", found)))
            case "units":
                return bytes.fromhex(re.sub(r"[%\\u]", "", found)).decode("utf-16-be")
            case "point":
                return as_text(chr(int(found, 16)).encode())
            case "octal":
                return as_text(bytes([int(found, 8)]))
            case "entity" | "named":
                return html.unescape(f"&{found}")
            case "punycode":
                return found.encode().decode("punycode")
            case _:
                return " " if found == "\\t" else "\n"
    except (ValueError, TypeError, HeaderParseError):
        return ""
