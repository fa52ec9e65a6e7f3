"""The little that is needed from git."""

import shutil
import subprocess
from pathlib import Path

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

    def read(self, path: Path) -> bytes | None:
        """None if the file did not exist."""
        if not path.resolve().is_relative_to(self.root):
            raise UsageError(f"{path} is outside the repository. Name a file that is committed.")
        name = path.resolve().relative_to(self.root).as_posix()
        return git(self.root, "cat-file", "--filters", f"{self.commit}:{name}")

    def differs(self, path: Path) -> bool:
        """Whether a tracked file, or any in a folder, is not as it was."""
        pattern = f":(literal){path.resolve()}"
        return bool(git(self.root, "diff", "--name-only", self.commit, "--", pattern))
