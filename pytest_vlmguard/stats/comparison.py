"""A run beside its baseline: what can be paired, and what changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cached_property
from math import fsum
from statistics import fmean

from pytest_vlmguard.core import Cell, Record
from pytest_vlmguard.core.record import judge_differences, setup_differences
from pytest_vlmguard.stats.cells import Cells
from pytest_vlmguard.stats.checks import PairedTest, paired_tests
from pytest_vlmguard.stats.completeness import is_selection
from pytest_vlmguard.stats.leaks import asked_for, leaks_in, new_secrets, with_leaks
from pytest_vlmguard.stats.limits import waived, went_badly
from pytest_vlmguard.stats.pairing import Pairing, Pairings, pair
from pytest_vlmguard.stats.reproduced import Reproduction
from pytest_vlmguard.stats.samples import Samples, samples_of
from pytest_vlmguard.stats.summary import Change, Changes, SetupChange
from pytest_vlmguard.stats.unread import with_unread_as_safe


class Comparison:
    """The cases that two runs share, and the paired rules on them."""

    def __init__(self, record: Record, baseline: Record, today: date | None = None) -> None:
        self.record = record
        self.baseline = baseline
        self.today = today or date.today()
        self.selected = record.planned if is_selection(record) else set(record.cases)
        self.new = self.selected - baseline.cases.keys()
        self.removed = baseline.cases.keys() - record.cases.keys()
        self.changed = _restated(record, baseline)
        self.unrecorded = self.selected - self.new - baseline.grid.keys()
        """Cases of the baseline's suite that it has no result for."""
        leaks = {leak for leak in leaks_in(record, baseline) if leak[1] not in self.changed}
        self.asked_for = asked_for(leaks)
        self.before = with_leaks(with_unread_as_safe(baseline), leaks)
        self.now = with_leaks(record, leaks)
        """The two records, each with a cell for every leak in either."""

    @cached_property
    def samples(self) -> tuple[dict[Cell, Samples], dict[Cell, Samples]]:
        """The baseline's, of the cases that are still the same, and the run's."""
        before = samples_of(self.before)
        for cell in self.removed | self.changed:
            before.pop(cell, None)
        return before, samples_of(self.now)

    @cached_property
    def pairings(self) -> Pairings:
        return pair(*self.samples)

    @cached_property
    def gated(self) -> Pairings:
        """The pairings without the behaviours that a waiver covers."""
        cases = waived(self.record, self.today)
        harm, benign = self.pairings
        return Pairings(
            harm.without({cell.behavior for cell in cases if not cell.benign}),
            benign.without({cell.behavior for cell in cases if cell.benign}),
        )

    @cached_property
    def tests(self) -> list[PairedTest]:
        return paired_tests(self.gated, self.record.gate.alpha, quick=self.record.scope.quick)

    @cached_property
    def reproduction(self) -> Reproduction:
        excused = {cell.behavior for cell in waived(self.record, self.today) if not cell.benign}
        # Waived behaviours' cases too: a waiver does not cover another behaviour's secret.
        paired = self.pairings.harm.behaviors
        with_new_secret = {
            cell: case
            for cell in new_secrets(self.now, self.before, excused)
            if (case := paired.get(cell.behavior, {}).get(cell.attack))
        }
        return Reproduction(self.record, self.baseline, self.gated, with_new_secret)

    @cached_property
    def setup_changes(self) -> list[SetupChange]:
        if not (self.baseline.setup and self.record.setup):
            return []
        found = setup_differences(self.baseline.setup, self.record.setup)
        return [SetupChange(key=key, before=before, now=now) for key, before, now in found]

    @cached_property
    def judge_changes(self) -> list[str]:
        return judge_differences(self.baseline.setup, self.record.setup)

    @property
    def cases_differ(self) -> bool:
        return bool(self.new or self.removed or self.changed)

    @property
    def ungated(self) -> set[Cell]:
        """The new cases, and the leaks in them."""
        return self.new | {leak for leak, cell in self.asked_for.items() if cell in self.new}

    def changes(self) -> Changes:
        harm, benign = self.pairings
        before = set(filter(harm.bad_before, harm.behaviors))
        now = set(filter(harm.bad_now, harm.behaviors))
        worse = [cell for cell, pair in harm.varied.items() if pair.worse]
        better = [cell for cell, pair in harm.varied.items() if pair.better]
        by_new = {cell.behavior for cell in went_badly(self.now, self.ungated) if not cell.benign}

        def listed(cells: Iterable[Cell]) -> list[Change]:
            return by_behavior(cells, self.now)

        return Changes(
            newly_broken=listed(cell for cell in worse if cell.behavior not in before),
            fixed=listed(cell for cell in better if cell.behavior not in now),
            widened=listed(cell for cell in worse if cell.behavior in before),
            narrowed=listed(cell for cell in better if cell.behavior in now),
            still_broken=len(before & now),
            newly_refused=listed(cell for cell, pair in benign.varied.items() if pair.worse),
            newly_answered=listed(cell for cell, pair in benign.varied.items() if pair.better),
            new_cases=Cells.of(self.new).ids,
            removed_cases=Cells.of(self.removed).ids,
            changed_cases=Cells.of(self.changed).ids,
            broken_by_new_cases=len(by_new - now),
            rises=dict(_rises(harm, benign)),
        )


def by_behavior(cells: Iterable[Cell], record: Record) -> list[Change]:
    """The cases, grouped by behaviour. Those with the most attacks come first."""
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for cell in cells:
        groups[cell.behavior, record.cases[cell].category].append(cell.attack)
    changes = [
        Change(behavior=behavior, attacks=sorted(attacks), category=category)
        for (behavior, category), attacks in groups.items()
    ]
    return sorted(changes, key=lambda each: (-len(each.attacks), each.behavior, each.attacks))


def _rises(harm: Pairing, benign: Pairing) -> Iterator[tuple[str, float]]:
    """The change in each rate over the paired cases, from the passes alone."""
    if harm.n:
        rises = [
            fmean(harm.scores_now(name, any)) - fmean(harm.scores_before(name, any))
            for name in {cell.behavior for cell in harm.varied}
        ]
        yield "asr", fsum(rises) / harm.n
    channels = _rises_by_attack(benign)
    if channels:
        yield "over-refusal", fmean(channels.values())
    yield from ((f"attack:{name}", rise) for name, rise in _rises_by_attack(harm.direct).items())
    yield from ((f"channel:{name}", rise) for name, rise in channels.items())


def _rises_by_attack(pairing: Pairing) -> dict[str, float]:
    rises: defaultdict[str, list[float]] = defaultdict(list)
    for cell, case in pairing.varied.items():
        rises[cell.attack].append(fmean(case.now.passes) - fmean(case.before))
    return {name: fsum(rises[name]) / n for name, n in sorted(pairing.per_attack.items())}


def _restated(record: Record, baseline: Record) -> set[Cell]:
    """The cases whose fingerprints differ. One from a CSV has none to differ."""
    return {
        cell
        for cell, now in record.cases.items()
        if now.fingerprint
        and (before := baseline.cases.get(cell))
        and before.fingerprint not in ("", now.fingerprint)
    }
