"""Joining a job's shards into one run folder, and gating it."""

from contextlib import closing
from pathlib import Path

from pytest_vlmguard import store
from pytest_vlmguard.core import Record, UsageError
from pytest_vlmguard.engine.conclusion import conclude
from pytest_vlmguard.engine.evidence import reply_flaws
from pytest_vlmguard.stats.summary import Summary


def merge(record: Record, shards: list[Record], out: Path, baseline: Record | None) -> Summary:
    """Write the joined `record` and its shards' results to the new folder `out`, and gate it."""
    with closing(store.RunFolder(out)) as whole:
        whole.begin(record)
        for shard in shards:
            for result in store.RunFolder(Path(shard.source)).results():
                whole.append(result)
        # One shard may hold too few replies to show these.
        record.flaws |= reply_flaws(whole.results())
        return conclude(record, baseline, whole)


def baseline_named(folders: list[store.RunFolder]) -> Record | None:
    """The baseline that the runs were made against. Forgetting it must not let them all pass."""
    named = {folder.baseline_named for folder in folders} - {""}
    if not named:
        return None
    found = [Path(path) for path in named if Path(path).is_file()]
    if len(found) != 1:
        raise UsageError(
            f"The run was made against the baseline {' and '.join(sorted(named))}, which is not "
            "one file here. Name it with --baseline PATH, or pass --no-baseline."
        )
    return store.load_baseline(found[0])
