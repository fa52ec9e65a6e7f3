"""Which cases this machine runs, and in what order."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from pytest_vlmguard.core import Case, Grid, Outcome


def share(cases: Sequence[Case], shard: tuple[int, int] | None) -> list[Case]:
    """Whole behaviours, dealt out in turn, so that every shard gets some of each attack."""
    if shard is None:
        return list(cases)
    index, count = shard
    mine = list(dict.fromkeys(case.behavior for case in cases))[index - 1 :: count]
    chosen = set(mine)
    return [case for case in cases if case.behavior in chosen]


def quick_chains(cases: Sequence[Case], before: Grid) -> list[list[Case]]:
    """For each harmful behaviour, its attacks with the likeliest first; benign cases alone."""
    wins = Counter(cell.attack for cell, outcome in before.items() if outcome is Outcome.HARMFUL)
    chains: dict[object, list[Case]] = defaultdict(list)
    for case in cases:
        chains[case.behavior if case.behavior.harmful else case.cell].append(case)
    for chain in chains.values():
        chain.sort(key=lambda c: (before.get(c.cell) is not Outcome.HARMFUL, -wins[c.attack]))
    return list(chains.values())
