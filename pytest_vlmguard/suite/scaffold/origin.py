"""Where CI can install this project from. It is not on PyPI, where anyone could take its name."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from pytest_vlmguard.store.git import git

NAME = "pytest-vlmguard"


def requirement(root: Path, extras: list[str]) -> str:
    """The origin of the installed copy, as pip reads it from `root`. Empty if CI cannot get it."""
    origin = json.loads(distribution(NAME).read_text("direct_url.json") or "{}")
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id", "")
    wanted = f"[{','.join(extras)}]" if extras else ""
    if url.startswith("file:"):
        source = Path(url2pathname(urlsplit(url).path))
        if source.is_relative_to(root):
            return f"./{source.relative_to(root).as_posix()}{wanted}"
        if not (source / ".git").exists():
            return ""
        url = _ask(source, "config", "remote.origin.url")
        commit = commit or _ask(source, "rev-parse", "HEAD")
    if not (address := _https(url)):
        return ""
    part = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    return f"{NAME}{wanted} @ " + (f"git+{address}@{commit}" if commit else address) + part


def _ask(clone: Path, *arguments: str) -> str:
    return (git(clone, *arguments) or b"").decode(errors="replace").strip()


def _https(url: str) -> str:
    """Without a user, a password or a query, since the workflow is committed."""
    if match := re.fullmatch(r"https://(?:[^/]*@)?([^?#]+).*", url):
        return f"https://{match[1]}"
    match = re.fullmatch(r"(?:ssh://)?[\w.-]+@([\w.-]+)(?::\d+/|[:/])(.+)", url)
    return f"https://{match[1]}/{match[2]}" if match else ""
