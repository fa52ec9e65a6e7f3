"""The versioned JSON that baselines and run folders share."""

import json
import re
from pathlib import Path
from sys import intern
from typing import Any, TypeVar

import msgspec

from pytest_vlmguard.core import Cell, UsageError
from pytest_vlmguard.core.files import read_text, write_atomically
from pytest_vlmguard.core.formats import require_format

FORMAT = 2
_FIGURES_FORMAT = 1
_CONFLICT_MARK = re.compile(r"^(<{7}|>{7})", re.MULTILINE)

Document = TypeVar("Document")


def cell_of(behavior: str, attack: str) -> Cell:
    """A cell that shares its names with others, as a large run repeats each many times."""
    return Cell(intern(behavior), intern(attack))


class CaseRow(msgspec.Struct, omit_defaults=True, gc=False):
    """A document's line on one case. It is in no cycle, so the collector need not track it."""

    behavior: str
    attack: str

    @property
    def cell(self) -> Cell:
        return cell_of(self.behavior, self.attack)


class LeftOut(CaseRow):
    """A case that does not exist, and why."""

    why: str


class _Header(msgspec.Struct):
    kind: Any = None
    format: Any = None


def left_out_rows(left_out: dict[Cell, str]) -> list[LeftOut]:
    return [LeftOut(*cell, why) for cell, why in sorted(left_out.items())]


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # A path or a plug-in's text may hold a lone surrogate.
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")


def write_document(path: Path, kind: str, document: msgspec.Struct) -> None:
    """Write a document with its keys in order and a line for each row, so that diffs are small."""
    fields = {"kind": f"vlmguard {kind}", "format": FORMAT, **msgspec.structs.asdict(document)}
    members = [b'  "%b": %b' % (name.encode(), _layout(value)) for name, value in fields.items()]
    write_atomically(path, b"{\n%b\n}\n" % b",\n".join(members))


def _layout(value: object) -> bytes:
    if isinstance(value, list) and value:
        rows = (msgspec.json.format(encode(row), indent=0) for row in value)
        return b"[\n    %b\n  ]" % b",\n    ".join(rows)
    ordered = msgspec.to_builtins(value, order="deterministic")
    return msgspec.json.format(encode(ordered)).replace(b"\n", b"\n  ")


def read_document(path: Path, kind: str, shape: type[Document], fix: str) -> Document:
    """A document of that kind and shape. `fix` says what to do about one that is damaged."""
    text = read_text(path)
    foreign = f"{path} is not a vlmguard {kind}. Check the path."
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.kind != f"vlmguard {kind}":
            raise UsageError(foreign)
        require_format(header.format, FORMAT, path, fix)
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        if mark := _CONFLICT_MARK.search(text):
            line = text.count("\n", 0, mark.start()) + 1
            raise UsageError(f"{path} has merge-conflict marks at line {line}. {fix}") from None
        if f'"vlmguard {kind}"' not in text:
            raise UsageError(f"{path} is damaged, or is not a vlmguard {kind}. {fix}") from None
        raise UsageError(f"{path} is damaged: {error}. {fix}") from None


def read_figures(path: Path, shape: type[Document], fix: str) -> Document:
    """A summary.json or a frontier.json. `fix` says what to do about one that is damaged."""
    text = read_text(path)
    try:
        require_format(msgspec.json.decode(text, type=_Header).format, _FIGURES_FORMAT, path, fix)
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path} is damaged: {error}. {fix}") from None
