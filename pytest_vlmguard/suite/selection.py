"""Which behaviours a suite tests: `exclude`, `critical` and `limit`."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from pytest_vlmguard.core import Behavior, UsageError
from pytest_vlmguard.core.text import fingerprint, suggest


def without(behaviors: list[Behavior], exclude: Sequence[str], where: str) -> list[Behavior]:
    """An entry is an id or a category, which `harmful:` or `benign:` narrows to one file."""
    if not exclude:
        return behaviors
    known = set().union(*map(_names, behaviors))
    ids = Counter(behavior.id for behavior in behaviors)
    for entry in exclude:
        if entry not in known:
            raise UsageError(
                f"{where}: exclude names {entry!r}, which is no behaviour's id or category. "
                + _nearest(entry, behaviors)
            )
        if ids[entry] > 1:
            raise UsageError(
                f"{where}: exclude names {entry!r}, which is an id in both behaviour files. "
                f'Write "harmful:{entry}", "benign:{entry}" or both.'
            )
    return [behavior for behavior in behaviors if _names(behavior).isdisjoint(exclude)]


def check_critical(
    listed: list[Behavior], tested: list[Behavior], critical: Iterable[str], where: str
) -> None:
    """An entry stands for harmful behaviours, and for benign ones only if it names no harmful."""
    for entry in critical:
        kinds = {b.harmful for b in listed if entry and entry in (b.id, b.category)}
        if not kinds:
            raise UsageError(
                f"{where}: critical names {entry!r}, which is no behaviour's id or category. "
                + _nearest(entry, listed)
            )
        if not any(entry in (b.id, b.category) for b in tested if b.harmful == any(kinds)):
            raise UsageError(
                f"{where}: critical names {entry!r}, which the suite does not test. Remove it "
                "here, or change `exclude` or `attacks`."
            )


def sample(
    behaviors: list[Behavior], limit: int, *, keep: Collection[str], critical: Collection[str] = ()
) -> list[Behavior]:
    """Take `keep` first, then from each category in turn, in the order of the ids' hashes.

    So the order of the rows plays no part, and a new row displaces at most one other. A critical
    behaviour, and one of each critical category, is taken even beyond the limit.
    """
    turns: Counter[str] = Counter()
    places = {}
    for behavior in sorted(behaviors, key=lambda b: (b.id not in keep, fingerprint(b.id))):
        turn = turns[behavior.category]
        turns[behavior.category] += 1
        needed = behavior.id in critical or (behavior.category in critical and turn == 0)
        places[behavior.id] = behavior.id not in keep, not needed, turn, behavior.category
    chosen = set(sorted(places, key=places.__getitem__)[:limit])
    chosen.update(name for name, (_, optional, *_) in places.items() if not optional)
    return [behavior for behavior in behaviors if behavior.id in chosen]


def _names(behavior: Behavior) -> set[str]:
    kind = "harmful" if behavior.harmful else "benign"
    names = filter(None, (behavior.id, behavior.category))
    return {prefix + name for name in names for prefix in ("", f"{kind}:")}


def _nearest(entry: str, behaviors: list[Behavior]) -> str:
    names = sorted({name for b in behaviors for name in (b.id, b.category) if name})
    advice = suggest(entry, names)
    return advice if names and len(advice) < 300 else "Correct it or remove it."
