"""Gating one stored run against another."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_vlmguard import stats, store
from pytest_vlmguard.core import GateSettings, UsageError
from pytest_vlmguard.stats.summary import Summary


def compare(
    before: Path, now: Path, gate: GateSettings | None, overrides: dict[str, Any], *, partial: bool
) -> Summary:
    """The gate's summary of the run at `now`.

    `gate` replaces the settings that the run was made with, and `overrides` single ones.
    """
    baseline, record = store.load_run(before), store.load_run(now)
    for side in (baseline, record):
        if part := side.scope.part:
            raise UsageError(
                f"{side.source} is only shard {part[0]} of {part[1]}. "
                "Join the shards with `vlmguard merge`, and compare that."
            )
    try:
        record.gate = replace(gate or record.gate, **overrides)
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    if partial:
        record.scope = replace(record.scope, partial=True)
        if record.setup is None:  # A CSV has no suite, so what it lacks was not selected.
            record.cases = baseline.cases | record.cases
    return stats.summarize(record, baseline)
