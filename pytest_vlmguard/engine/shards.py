"""Joining the shards of a job into the run that one machine would have made."""

from collections import Counter
from dataclasses import replace

from pytest_vlmguard.core import Record, UsageError
from pytest_vlmguard.core.usage import add
from pytest_vlmguard.store.compatibility import changed_keys, mismatches


def join_shards(shards: list[Record]) -> Record:
    """The whole job's record.

    Refuses shards that are missing, repeated, unfinished or of different jobs.
    """
    _require_each_once(shards)
    first = shards[0]
    hosts = {shard.scope.hosts for shard in shards}
    whole = Record(
        cases=first.cases,
        planned=set(),
        left_out=first.left_out,
        setup=first.setup,
        gate=first.gate,
        date=min(shard.date for shard in shards),
        commit=first.commit,
        scope=replace(first.scope, shard=None, hosts=hosts.pop() if len(hosts) == 1 else ""),
    )
    for shard in shards:
        _require_alike(first, shard)
        _require_finished(shard)
        if repeated := whole.planned & shard.planned:
            raise UsageError(
                f"{min(repeated).id} ran in {shard.source} and in another shard. "
                "Run every shard with the same selection of tests."
            )
        whole.planned |= shard.planned
        whole.grid |= shard.grid
        whole.faults |= shard.faults
        whole.repeats |= shard.repeats
        whole.repeat_faults |= shard.repeat_faults
        whole.varies |= shard.varies
        whole.cut = None if whole.cut is None or shard.cut is None else whole.cut | shard.cut
        whole.flaws |= shard.flaws
        whole.secrets |= shard.secrets
        whole.leaked |= shard.leaked
        whole.corrected |= shard.corrected
        whole.steps |= shard.steps
        whole.blind |= shard.blind
        whole.cache_hits += shard.cache_hits
        whole.reused += shard.reused
        for role, usage in shard.cost.items():
            add(whole.cost, role, usage)
    return whole


def _require_each_once(shards: list[Record]) -> None:
    places: Counter[tuple[int, int]] = Counter()
    for shard in shards:
        if shard.scope.shard is None:
            raise UsageError(
                f"{shard.source} is not a shard. Merge only runs made with --vlm-shard=I/N."
            )
        places[shard.scope.shard] += 1
    totals = sorted({total for _, total in places})
    if len(totals) > 1:
        raise UsageError(
            f"These shards are of different jobs, split {' and '.join(map(str, totals))} ways. "
            "Name the shards of one job."
        )
    total = totals[0]
    if repeated := [f"{index}/{total}" for (index, _), count in places.items() if count > 1]:
        raise UsageError(f"Shard {repeated[0]} is repeated. Name each shard once.")
    if missing := [f"{i}/{total}" for i in range(1, total + 1) if (i, total) not in places]:
        raise UsageError(
            f"Missing from the shards: {', '.join(missing)}. Name the folders of all {total}."
        )


def _require_alike(first: Record, shard: Record) -> None:
    rules = [
        {"gate": run.gate, "commit": run.commit if first.commit and shard.commit else ""}
        | {name: getattr(run.scope, name) for name in ("partial", "quick", "samples")}
        for run in (first, shard)
    ]
    if changes := mismatches(first, shard) + changed_keys(*rules):
        raise UsageError(
            f"{shard.source} does not match {first.source}: {'; '.join(changes)}. "
            "Run every shard from the same commit, with the same flags."
        )


def _require_finished(shard: Record) -> None:
    if shard.stopped or shard.planned - shard.grid.keys():
        raise UsageError(
            f"The shard in {shard.source} did not finish ({shard.stopped or 'results are lost'}). "
            "Repeat its command with --vlm-resume, then merge again."
        )
