"""Whatever a command takes as RUN."""

from pathlib import Path

from pytest_vlmguard.core import Record, UsageError
from pytest_vlmguard.store.baseline import load_baseline
from pytest_vlmguard.store.folder import OUTCOMES, SETUP, RunFolder
from pytest_vlmguard.store.manifest import is_manifest
from pytest_vlmguard.store.outcomes import SUFFIXES, load_outcomes


def load_run(path: Path) -> Record:
    """A run folder, a baseline file or an outcomes CSV."""
    if not path.exists():
        raise UsageError(
            f"{path} does not exist. Name a run folder, a baseline file or an outcomes CSV."
        )
    if path.is_dir():
        return RunFolder(path).load()
    if path.name == OUTCOMES and is_manifest(path.with_name(SETUP)):
        # By itself, the CSV of a shard or of an interrupted run would pass for a whole run.
        return RunFolder(path.parent).load()
    return load_outcomes(path) if path.suffix.lower() in SUFFIXES else load_baseline(path)
