"""Paired tests of what each layer of a defence adds."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pytest_vlmguard.core import Record
from pytest_vlmguard.stats.checks import paired_tests
from pytest_vlmguard.stats.comparison import Comparison
from pytest_vlmguard.stats.frontier import Contrast, Point

_AXES = ("asr", "over-refusal")
_FULL_STACKS = ("reguard", "unmask")
_BUILDS_ON = {
    "unmask": "guard",
    "recover": "guard",
    "amplifier": "guard",
    "reguard": "amplifier",
    "reguard-and": "amplifier",
    "amplifier-images": "amplifier",
    "reguard-images": "reguard",
    "reguard-and-images": "reguard-and",
}


def contrasts(
    points: Sequence[Point], records: Mapping[str, Record], alpha: float
) -> list[Contrast]:
    """The tests of each layer. A flawed point has none: its guard's blocks would show as a gain."""
    checks = []
    for before, after in _pairs([point for point in points if not point.flaws]):
        comparison = Comparison(records[after.name], records[before.name])
        if not comparison.judge_changes:
            tests = paired_tests(comparison.pairings, alpha)
            checks += [(before, after, test.check(0)) for test in tests if test.name in _AXES]
    family = Counter(check.name for _, _, check in checks)
    return [
        Contrast(
            before=before.name,
            after=after.name,
            axis=check.name,
            n=check.n,
            better=check.better,
            worse=check.worse,
            p=p,
            significant=p <= alpha,
            bonferroni=p <= alpha / family[check.name],
        )
        for before, after, check in checks
        if (p := check.p_two_sided) is not None
    ]


def unlike(one: Record, other: Record) -> bool:
    """Whether the two were measured by different judges or on different cases."""
    comparison = Comparison(one, other)
    return comparison.cases_differ or bool(comparison.judge_changes)


def _pairs(points: Sequence[Point]) -> Iterator[tuple[Point, Point]]:
    """Each point against the one that it adds a layer to, and a full stack against the first."""
    for point in points[1:]:
        beneath = _beneath(point)
        found = (each for each in points if (each.guard, each.mode, each.output_guard) == beneath)
        base = next(found, points[0])
        yield base, point
        if point.mode in _FULL_STACKS and base is not points[0]:
            yield points[0], point


def _beneath(point: Point) -> tuple[str, str | None, str]:
    """The guard, mode and output guard of the defence that has one layer less."""
    if point.output_guard:
        return point.guard, point.mode, ""
    mode, _, option = point.mode.rpartition("-")
    return point.guard, mode if mode and option == "unmask" else _BUILDS_ON.get(point.mode), ""
