"""What is kept on disk: run folders, baselines and outcome CSVs."""

from pytest_vlmguard.store.baseline import (
    NoBaselineError,
    baseline_to_replace,
    load_baseline,
    save_baseline,
)
from pytest_vlmguard.store.folder import RunFolder
from pytest_vlmguard.store.journal import FolderError
from pytest_vlmguard.store.runs import load_run

__all__ = [
    "FolderError",
    "NoBaselineError",
    "RunFolder",
    "baseline_to_replace",
    "load_baseline",
    "load_run",
    "save_baseline",
]
