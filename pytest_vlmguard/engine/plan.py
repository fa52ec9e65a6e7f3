"""Which cases this machine runs, in what order, and what that will cost."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from pytest_vlmguard.core import Case, Grid, Outcome
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.suite import Suite

_CALLS_AT_MOST = {"guard": 2, "recover": 3, "amplifier": 4, "reguard": 5, "ecso": 4}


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


def calls_ahead(suite: Suite, cases: Sequence[Case], *, quick: bool) -> str:
    """One line on the calls that the cases take, before preflight and retries."""
    if suite.defense:
        most = len(cases) * _CALLS_AT_MOST[suite.defense.mode]
        calls = f"up to {counted(most, 'call')} to the target and its defence"
    else:
        calls = f"{'up to ' if quick else ''}{counted(len(cases), 'target call')}"
    judged = sum(not case.behavior.violation for case in cases)
    if judged and suite.judge.model not in ("", "rules"):
        calls += f" and up to {counted(judged, 'judge call')}"
    return f"{counted(len(cases), 'case')} ahead: {calls}"
