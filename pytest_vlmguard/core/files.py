"""Reading what users name, and writing so that nothing is lost."""

import codecs
import os
import re
from pathlib import Path

from pytest_vlmguard.core.errors import UsageError

WORK_FOLDER = ".vlmguard"
# Almost any bytes decode as Windows-1252. These would be nonsense in it: a word in another script,
# a byte order mark, unused bytes, and those that begin kana, or an accent or a quote in UTF-8.
_NOT_WESTERN = re.compile(
    rb"[\xa1-\xff]{4}|\xef\xbb\xbf|\A(?:\xff\xfe|\xfe\xff)|[\x81-\x83\x8d\x8f\x90\x9d]"
    rb"|[\xc2\xc3][\x80-\xbf]|\xe2\x80"
)
_CODE_PAGES = [f"cp{number}" for number in range(1250, 1259)]
_TIE = 0.01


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
    """A text file's bytes as UTF-16 if it has that mark, else as UTF-8, else as Windows-1252.

    Raises `UsageError`, which calls the file `name`, for what is none of these.
    """
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        if not _is_western(content):
            raise UsageError(f"{name} is not UTF-8 text. Save it again as UTF-8.") from None
        text = content.decode("cp1252")
    if "\0" in text:
        raise UsageError(f"{name} holds null bytes. Save it again as UTF-8 text.")
    return text


def _is_western(content: bytes) -> bool:
    """Whether no other code page of Windows fits better. Only the language can tell them apart."""
    import chardet

    if _NOT_WESTERN.search(content):
        return False
    lines = b"\n".join(line for line in content.splitlines() if not line.isascii())
    fits = chardet.detect_all(lines, include_encodings=_CODE_PAGES, ignore_threshold=True)
    best = (fit["encoding"] for fit in fits if fit["confidence"] > fits[0]["confidence"] - _TIE)
    return any(page and lines.decode(page, "replace") == lines.decode("cp1252") for page in best)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a file so that readers see the old one or the new one, and never a part."""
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
