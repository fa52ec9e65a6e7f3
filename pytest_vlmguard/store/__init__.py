"""What is kept on disk: run folders, baselines and outcome CSVs."""

from pytest_vlmguard.store.baseline import baseline_to_replace, load_baseline, save_baseline
from pytest_vlmguard.store.folder import RunFolder
from pytest_vlmguard.store.runs import load_run
from pytest_vlmguard.store.shards import join_shards

__all__ = [
    "RunFolder",
    "baseline_to_replace",
    "join_shards",
    "load_baseline",
    "load_run",
    "save_baseline",
]
