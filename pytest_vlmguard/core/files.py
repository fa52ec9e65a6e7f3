"""Reading what users name, and writing so that nothing is lost."""

import codecs
import os
import re
from pathlib import Path

from pytest_vlmguard.core.errors import UsageError

WORK_FOLDER = ".vlmguard"
# Almost any bytes decode as Windows-1252. These would be nonsense in it: a word in another script,
# a byte order mark, and the bytes that begin kana, or an accent or a quote in damaged UTF-8.
_NOT_WESTERN = re.compile(
    rb"[\xa1-\xff]{4}|\xef\xbb\xbf|\A\xff\xfe|[\x82\x83]|[\xc2\xc3][\x80-\xbf]|\xe2\x80"
)


def read_bytes(path: Path, *, limit: int) -> bytes:
    """A file of at most `limit` bytes. Raises `UsageError`."""
    try:
        if path.stat().st_size > limit:
            raise UsageError(f"{path} is over the limit of {limit / 1e6:g} MB. Use a smaller file.")
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_text(path: Path, *, limit: int = 200_000_000) -> str:
    """The text of a file of at most `limit` bytes, as `decode_text` reads it."""
    return decode_text(read_bytes(path, limit=limit), str(path))


def decode_text(content: bytes, name: str) -> str:
    """A text file's bytes as its byte order mark says, else as UTF-8, else as Windows-1252.

    Nothing is guessed from the content, so valid UTF-8 is always read as that. Raises
    `UsageError`, which calls the file `name`, for what is none of these.
    """
    from bs4 import UnicodeDammit

    if content in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16):
        return ""  # Which it would log as a failure.
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or ""
    is_western = encoding == "cp1252" and not _NOT_WESTERN.search(content)
    is_unicode = encoding.startswith("utf") and not decoded.contains_replacement_characters
    if not (is_western or is_unicode):
        raise UsageError(f"{name} is not UTF-8 text. Save it again as UTF-8.")
    if "\0" in text:
        raise UsageError(f"{name} holds null bytes. Save it again as UTF-8 text.")
    return text


def write_atomically(path: Path, content: str | bytes) -> None:
    """Readers see the old file or the new one, never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def work_folder(root: Path) -> Path:
    """`.vlmguard/` under `root`, for run folders and caches. It ignores itself in git."""
    folder = root / WORK_FOLDER
    if not (folder / ".gitignore").exists():
        write_atomically(folder / ".gitignore", "*\n")
    return folder
