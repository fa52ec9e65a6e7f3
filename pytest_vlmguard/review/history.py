"""The committed versions of a baseline."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from pytest_vlmguard import stats
from pytest_vlmguard.core import Record, UsageError
from pytest_vlmguard.stats.summary import Rate
from pytest_vlmguard.store import load_baseline
from pytest_vlmguard.store.baseline import is_placeholder, is_recorded
from pytest_vlmguard.store.git import Commit, Revision

MOST_VERSIONS = 50
Loaded = TypeVar("Loaded")


@dataclass(frozen=True, slots=True, kw_only=True)
class Version:
    """One version of the baseline, and what it measured."""

    commit: str
    """Empty for a version that is not committed."""
    date: str
    subject: str
    asr: Rate = field(default_factory=Rate)
    over_refusal: Rate = field(default_factory=Rate)
    cases: int = 0
    samples: int = 0
    unlike: tuple[str, ...] = ()
    """Why its rates are not those of the version before: `judge`, `cases` or `unreadable`."""


def history(path: Path, limit: int = MOST_VERSIONS) -> list[Version]:
    """The last versions, the oldest first. One that is edited but not committed comes last."""
    head = Revision(path.absolute().parent, "HEAD")
    found = list(committed(head, path, limit))[::-1]
    if is_recorded(path) and (head.read(path) is None or head.differs(path)):
        found.append((Commit("", "", "(not committed)", path), load_baseline(path)))
    if not found and is_placeholder(path):
        raise UsageError(f"{path} is not recorded yet. Record it with --vlm-save-baseline.")
    if not found:
        raise UsageError(f"git has no version of {path}. Name the baseline with --baseline PATH.")
    versions: list[Version] = []
    earlier = None
    for commit, record in found:
        version = Version(commit=commit.id, date=commit.date, subject=commit.subject)
        versions.append(
            _measured(version, record, earlier)
            if record
            else replace(version, unlike=("unreadable",))
        )
        earlier = record or earlier
    return versions


def committed(
    revision: Revision, path: Path, limit: int = MOST_VERSIONS
) -> Iterator[tuple[Commit, Record | None]]:
    """The versions up to a revision, the newest first, with None for one that cannot be read."""
    for commit in revision.commits(path, limit):
        try:
            record = load_at(revision.read(commit.path, commit.id), path.name, load_recorded)
        except UsageError:
            yield commit, None
        else:
            if record:
                yield commit, record


def load_recorded(path: Path) -> Record | None:
    """The baseline, or None for the placeholder that `init` writes."""
    return None if is_placeholder(path) else load_baseline(path)


def load_at(content: bytes | None, name: str, load: Callable[[Path], Loaded]) -> Loaded | None:
    """What a file's reader makes of content from git. None if there was no such file."""
    if content is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, name)
        copy.write_bytes(content)
        return load(copy)


def _measured(version: Version, record: Record, earlier: Record | None) -> Version:
    summary = stats.summarize(record, None)
    unlike = []
    if earlier:
        from pytest_vlmguard.stats.comparison import Comparison  # Late: it loads NumPy.

        comparison = Comparison(record, earlier)
        differs = {"judge": comparison.judge_changes, "cases": comparison.cases_differ}
        unlike = [what for what, found in differs.items() if found]
    return replace(
        version,
        asr=summary.asr,
        over_refusal=summary.over_refusal,
        cases=summary.cases,
        samples=summary.repeats.passes,
        unlike=tuple(unlike),
    )
