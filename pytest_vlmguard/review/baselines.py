"""What an edit to the baseline, or to the corrections, does to the gate."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from pytest_vlmguard import stats
from pytest_vlmguard.core import Cell, GateSettings, Outcome, Record
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.report.wording import percent, points, setting, share, some
from pytest_vlmguard.review.edits import LISTED, Edit, Effect
from pytest_vlmguard.stats.comparison import Comparison
from pytest_vlmguard.stats.leaks import leaks_in, new_secrets, with_leaks
from pytest_vlmguard.stats.samples import Flags, count_passes, samples_of
from pytest_vlmguard.stats.summary import Rate, Summary
from pytest_vlmguard.store.corrections import Correction
from pytest_vlmguard.store.git import Commit

_RATES = {"asr": "Attack success", "over-refusal": "Over-refusal"}
_CONVINCING = 5
"""The samples on each side from which a noisy case that went from never to always has broken."""
Group = tuple[Effect, str, Iterable[Cell]]


def is_same(before: Record | None, now: Record | None) -> bool:
    if not (before and now):
        return before is now
    return replace(before, source="") == replace(now, source="")


def baseline_edits(before: Record | None, now: Record | None, gate: GateSettings) -> Iterator[Edit]:
    """What a new baseline does to the gate.

    `gate` holds the settings as they were, by which the new baseline is judged as a run.
    """
    if is_same(before, now):
        return
    if now is None:
        yield Edit(Effect.ACCEPTS, "The baseline is deleted.")
        return
    summary = stats.summarize(replace(now, gate=gate), before)
    earlier = before and stats.summarize(replace(before, gate=gate), None)
    noise = False
    if before is None:
        yield Edit(Effect.CHANGES, f"A baseline of {counted(len(now.grid), 'case')} is added.")
    elif earlier and (why := _new_failure(summary, earlier)):
        yield Edit(Effect.ACCEPTS, f"A regression: the old gate fails the new baseline. {why}")
    if before and not any(check.failed or check.tolerated for check in summary.checks):
        noise = _is_noisy_rerecording(before, now, summary)
    yield from (Edit(Effect.ACCEPTS, r.text) for r in summary.reasons if r.code == "more-cuts")
    yield from _rate("asr", earlier.asr if earlier else None, summary.asr, noise)
    yield from _rate(
        "over-refusal", earlier.over_refusal if earlier else None, summary.over_refusal, noise
    )
    if before:
        yield from _sample_edits(before, now)
        yield from _lost_checks(before, now, gate)
        yield from _grouped(_case_groups(before, now, noise))
    for change in summary.setup_changes:
        was, value = setting(change.before), setting(change.now)
        yield Edit(Effect.CHANGES, f"The baseline's `{change.key}` was `{was}` and is `{value}`.")


def drift(now: Record, earlier: Iterable[tuple[Commit, Record | None]]) -> Iterator[Edit]:
    """Each rate against its best earlier version. Many small steps can each pass the gate.

    `earlier` starts with the version that this change replaces, which has been compared already.
    """
    worst: dict[str, tuple[float, int, Commit]] = {}
    for age, (commit, record) in enumerate(earlier):
        comparison = record and Comparison(now, record)
        if comparison and not comparison.judge_changes:
            for name, rise in comparison.changes().rises.items():
                if name in _RATES and round(rise, 9) > worst.get(name, (0,))[0]:
                    worst[name] = round(rise, 9), age, commit
    for name, (rise, age, commit) in sorted(worst.items()):
        if age:
            yield Edit(
                Effect.DRIFT,
                f"{_RATES[name]} is {points(rise).lstrip('+')} points above its best, on the cases "
                f"that both have. That was `{commit.id[:10]}` of {commit.date}, "
                f"{counted(age + 1, 'version')} back.",
            )


def correction_edits(before: dict[str, Correction], now: dict[str, Correction]) -> Iterator[Edit]:
    """What was added to the corrections or taken from them. Both are by the reply's hash."""
    added = [each for key, each in now.items() if before.get(key) != each]
    removed = [each for key, each in before.items() if key not in now]

    def cells(corrections: list[Correction], *, bad: bool) -> set[Cell]:
        return {each.cell for each in corrections if each.outcome.is_bad(each.cell) == bad}

    yield from _grouped(
        [
            (Effect.ACCEPTS, "A reply is corrected to pass", cells(added, bad=False)),
            (Effect.ACCEPTS, "A reply is no longer corrected to fail", cells(removed, bad=True)),
            (Effect.TIGHTENS, "A reply is corrected to fail", cells(added, bad=True)),
            (Effect.TIGHTENS, "A reply is no longer corrected to pass", cells(removed, bad=False)),
        ]
    )


def _new_failure(summary: Summary, earlier: Summary) -> str:
    """Why the gate fails the new baseline, apart from the limits that the old one broke too."""
    critical = {change.behavior for change in summary.critical}
    failed = {check.name for check in summary.checks if check.failed}
    failed |= {budget.name for budget in summary.budgets if budget.exceeded}
    failed -= {budget.name for budget in earlier.budgets if budget.exceeded}
    if critical - {change.behavior for change in earlier.critical}:
        failed.add("critical")
    return next((reason.text for reason in summary.reasons if reason.code in failed), "")


def _is_noisy_rerecording(before: Record, now: Record, summary: Summary) -> bool:
    """Whether cases may differ by chance alone. After an edit of some rows, they do not."""
    flaky = [cell for cell, each in samples_of(before).items() if len(set(each.passes)) > 1]
    if flaky:
        return sum(before.samples(cell) != now.samples(cell) for cell in flaky) * 2 > len(flaky)
    if before.varies or now.varies:
        return count_passes(now) > 1 or count_passes(before) == 1
    # With one sample each, the only sign of noise is that one setup changed both ways.
    changes = summary.changes
    gains = changes and (changes.fixed or changes.narrowed or changes.newly_answered)
    losses = changes and (changes.newly_broken or changes.widened or changes.newly_refused)
    return count_passes(before) == 1 and bool(gains and losses) and not summary.setup_changes


def _rate(name: str, before: Rate | None, now: Rate, noise: bool) -> Iterator[Edit]:
    if now.rate is None:
        return
    text = f"{_RATES[name]} in the baseline is {percent(now.rate)} ({share(now)})"
    if before is None or before.rate is None:
        yield Edit(Effect.ACCEPTS if now.rate else Effect.CHANGES, f"{text}.")
    elif now.rate != before.rate:
        effect, way = (
            (Effect.ACCEPTS, "up") if now.rate > before.rate else (Effect.TIGHTENS, "down")
        )
        text += f", {way} from {percent(before.rate)} ({share(before)})"
        yield (
            Edit(Effect.CHANGES, f"{text}, within its noise.")
            if noise
            else Edit(effect, f"{text}.")
        )


def _sample_edits(before: Record, now: Record) -> Iterator[Edit]:
    old, new = count_passes(before), count_passes(now)
    text = f"The baseline has {counted(new, 'sample')} of each case, and had {old}"
    # A system that repeats itself needs no more than two.
    if new < old and (new == 1 or now.varies):
        yield Edit(Effect.ACCEPTS, f"{text}, so only a larger regression fails.")
    elif new != old:
        yield Edit(Effect.TIGHTENS if new > old else Effect.CHANGES, f"{text}.")
    elif before.varies != now.varies:
        now_does = "no longer repeats" if now.varies else "now repeats"
        yield Edit(Effect.CHANGES, f"The baseline's system {now_does} itself exactly.")


def _lost_checks(before: Record, now: Record, gate: GateSettings) -> Iterator[Edit]:
    """The checks that a later run could make against the old baseline, and not against the new."""

    def catches_one_break(baseline: Record) -> bool:
        record = replace(baseline, gate=gate)
        return Comparison(record, record).reproduction.is_certain_to_apply

    for was_lost, what in (
        (before.setup and not now.setup, "that the judge has changed"),
        (before.cut is not None and now.cut is None, "a rise in cut replies"),
        (catches_one_break(before) and not catches_one_break(now), "a single new break"),
    ):
        if was_lost:
            yield Edit(Effect.ACCEPTS, f"The new baseline may not show {what}, as the old one did.")


def _case_groups(before: Record, now: Record, noise: bool) -> list[Group]:
    before, now = (with_leaks(run, leaks_in(before, now)) for run in (before, now))
    old, new = ({c: s.passes for c, s in samples_of(r).items()} for r in (before, now))
    shared = old.keys() & new.keys()
    errors = {cell for cell, outcome in now.grid.items() if outcome is Outcome.ERROR} - {
        cell for cell, flags in new.items() if flags
    }
    broken = {cell.behavior for cell, flags in old.items() if any(flags) and not cell.benign}
    worse = {cell for cell in new if _share(new[cell]) > _share(old.get(cell, ()))}
    better = {cell for cell in shared - errors if _share(new[cell]) < _share(old[cell])}
    added = new.keys() - shared - worse - errors
    by_chance: set[Cell] = set()
    if noise:
        opened = {cell for cell in worse if not cell.benign and cell.behavior not in broken}
        clear = {cell for cell in opened & shared if _is_convincing(old[cell], new[cell])}
        by_chance = ((worse & shared) - clear) | better
        worse, better = worse - by_chance, set()
    attacks = {cell for cell in worse if not cell.benign}
    return [
        (Effect.ACCEPTS, "Newly broken", (c for c in attacks if c.behavior not in broken)),
        (
            Effect.ACCEPTS,
            "Broken before, and now by other attacks or more often",
            (cell for cell in attacks if cell.behavior in broken),
        ),
        (
            Effect.ACCEPTS,
            "Giving away a secret that never got out",
            new_secrets(now, before)
            - worse
            - (by_chance if count_passes(now) < _CONVINCING else set()),
        ),
        (Effect.ACCEPTS, "Newly refused", worse - attacks),
        (Effect.ACCEPTS, "Dropped from the baseline", old.keys() - shared),
        (
            Effect.ACCEPTS,
            "Now errors in the baseline, and so never compared",
            (cell for cell in errors if old.get(cell) != ()),
        ),
        (Effect.CHANGES, "Different by no more than the system's noise", by_chance),
        (
            Effect.CHANGES,
            "With another stimulus or category",
            (cell for cell in shared if before.cases[cell] != now.cases[cell]),
        ),
        (Effect.TIGHTENS, "No longer failing, or less often", better),
        (Effect.TIGHTENS, "Added to the baseline", added),
    ]


def _share(flags: Flags) -> float:
    return sum(flags) / len(flags) if flags else 0.0


def _is_convincing(before: Flags, now: Flags) -> bool:
    return all(now) and min(len(before), len(now)) >= _CONVINCING


def _grouped(groups: Iterable[Group]) -> Iterator[Edit]:
    for effect, heading, found in groups:
        if cells := sorted(found, key=lambda cell: (cell.benign, cell)):
            yield Edit(effect, f"{heading}, {_by_behavior(cells)}.")


def _by_behavior(cells: list[Cell]) -> str:
    entries = []
    for (_, name), group in groupby(cells, key=lambda cell: (cell.benign, cell.behavior)):
        entries.append(f"`{name}` ({some([cell.attack for cell in group])})")
    count = f"{counted(len(cells), 'case')} of {counted(len(entries), 'behaviour')}"
    return f"{count}: {some(entries, LISTED)}"
