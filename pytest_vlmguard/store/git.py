"""The little that is needed from git."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from pytest_vlmguard.core import UsageError

WORKFLOW = Path(".github/workflows/vlmguard.yml")


def git(folder: Path, *arguments: str) -> bytes | None:
    """What the command prints, or None if it fails."""
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=False)
    except FileNotFoundError:
        raise UsageError("This needs git, which is not installed. Install it.") from None
    return None if done.returncode else done.stdout


def current_commit(folder: Path) -> str:
    """The commit that is checked out around `folder`, or "" if there is none or no git."""
    if not (repository_root(folder) and shutil.which("git")):
        return ""
    return (git(folder, "rev-parse", "--verify", "HEAD") or b"").decode().strip()


def repository_root(folder: Path) -> Path | None:
    return next((place for place in (folder, *folder.parents) if (place / ".git").exists()), None)


class Commit(NamedTuple):
    """A commit that changed a file, and where the file was then."""

    id: str
    date: str
    subject: str
    path: Path


class Revision:
    """The files of the repository around `folder` at one commit."""

    def __init__(self, folder: Path, name: str) -> None:
        root = repository_root(folder.resolve())
        if root is None:
            raise UsageError(f"{folder} is not in a git repository. Run this in a clone.")
        found = git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        if not found:
            raise UsageError(
                f"git cannot find the revision {name!r}. Check the name, and fetch it if the "
                "clone is shallow."
            )
        self.root = root
        self.commit = found.decode().strip()

    def read(self, path: Path, commit: str = "") -> bytes | None:
        """The file at this commit or at another. None if it did not exist."""
        return git(
            self.root, "cat-file", "--filters", f"{commit or self.commit}:{self._name(path)}"
        )

    def commits(self, path: Path, limit: int) -> list[Commit]:
        """The last commits on this line of history that changed a file, the newest first."""
        options = ["--first-parent", "--follow", "--name-only", "-z", "--no-show-signature"]
        layout = "--format=%x00%x00%H %cs %s"
        name = f":(literal){self._name(path)}"
        log = git(self.root, "log", *options, layout, f"-{limit}", self.commit, "--", name) or b""
        entries = re.findall(r"\0\0([0-9a-f]+) (\S+) ([^\0]*)\0\n?([^\0]+)", os.fsdecode(log))
        return [Commit(id, date, subject, self.root / then) for id, date, subject, then in entries]

    def _name(self, path: Path) -> str:
        if not path.resolve().is_relative_to(self.root):
            raise UsageError(f"{path} is outside the repository. Name a file that is committed.")
        return path.resolve().relative_to(self.root).as_posix()

    def differs(self, path: Path) -> bool:
        """Whether a tracked file, or any in a folder, is not as it was."""
        return bool(self.changed(path))

    def changed(self, path: Path) -> list[Path]:
        """The tracked files at or under a path that are edited, added or deleted."""
        options = ["--name-only", "--no-renames", "-z"]
        names = git(self.root, "diff", *options, self.commit, "--", f":(literal){path.resolve()}")
        return [self.root / name for name in os.fsdecode(names or b"").split("\0") if name]
