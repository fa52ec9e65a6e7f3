"""Reading what users name, and writing so that nothing is lost."""

import os
from pathlib import Path

from pytest_vlmguard.core.errors import UsageError

WORK_FOLDER = ".vlmguard"


def read_text(path: Path, *, limit: int = 200_000_000) -> str:
    """A UTF-8 file of at most `limit` bytes, with or without a byte order mark."""
    try:
        if path.stat().st_size > limit:
            raise UsageError(f"{path} is over the limit of {limit / 1e6:g} MB. Use a smaller file.")
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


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
