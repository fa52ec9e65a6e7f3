"""What an edit to the suite file or the baseline does to the gate."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import groupby
from pathlib import Path

from pytest_vlmguard import stats
from pytest_vlmguard.core import Cell, GateSettings, Outcome, Record
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.report.wording import percent, setting, share, some
from pytest_vlmguard.stats.summary import Rate, Verdict
from pytest_vlmguard.suite.file import Contents, SuiteFile
from pytest_vlmguard.suite.settings import resolve

_LISTED = 12


class Effect(StrEnum):
    ACCEPTS = "accepts"
    CHANGES = "changes"
    """The measurement is no longer the same, in a direction that only a person can tell."""
    TIGHTENS = "tightens"


@dataclass(frozen=True, slots=True)
class Edit:
    """`text` holds ids and names, but no prompt and no value that could be a key."""

    effect: Effect
    text: str


def settings_edits(
    before: SuiteFile, now: SuiteFile, was_edited: Callable[[Path], bool]
) -> Iterator[Edit]:
    yield from _gate_edits(before.section("gate", GateSettings), now.section("gate", GateSettings))
    if before.baseline and before.baseline != now.baseline:
        fate = f"names `{now.table('gate')['baseline']}`" if now.baseline else "names none"
        yield Edit(Effect.ACCEPTS, f"The suite named a baseline, and now {fate}.")
    old, new = before.section("suite", Contents), now.section("suite", Contents)
    yield from _members(
        before.attack_names, now.attack_names, "Attacks no longer run", "Attacks added"
    )
    yield from _members(new.exclude, old.exclude, "Now excluded", "No longer excluded")
    if old.limit != new.limit:
        fewer = (new.limit or math.inf) < (old.limit or math.inf)
        yield _moved("limit", old.limit, new.limit, fewer, "fewer behaviours are tested")
    yield from _members(old.channels, new.channels, "Channels no longer run", "Channels added")
    told = {"attacks", "channels", "max_cost", "exclude", "limit", "max_calls"}
    files = {"harmful": new.harmful, "benign": new.benign, "images": new.images}
    for key, paths in (files | {"rewrites": (now.rewrites,)}).items():
        if key in ("harmful", "benign") and set(getattr(old, key)) > set(paths):
            told.add(key)
            which = f"Some {key}" if paths else f"The {key}"
            yield Edit(Effect.ACCEPTS, f"{which} behaviours are no longer tested.")
        for path in filter(was_edited, paths):
            yield Edit(Effect.CHANGES, f"`{path.name}` is edited.")
    for name in ("suite", "attacks", "judge", "target"):
        was, table = before.table(name), now.table(name)
        # The rest of the target is what the gate tests, and not a part of the gate.
        keys = ["blocks"] if name == "target" else sorted((was.keys() | table.keys()) - told)
        changed = [
            key
            for key in keys
            if was.get(key) != table.get(key)
            or (key.endswith("_file") and was_edited(resolve(str(table[key]), now.folder)))
        ]
        if changed:
            yield Edit(Effect.CHANGES, f"Changed under `[{name}]`: {_listed(changed)}.")


def _gate_edits(before: GateSettings, now: GateSettings) -> Iterator[Edit]:
    if before.alpha != now.alpha:
        lower = now.alpha < before.alpha
        yield _moved("alpha", before.alpha, now.alpha, lower, "only a larger regression fails")
    for key, rate in (("max_asr", "attack success"), ("max_over_refusal", "over-refusal")):
        old, new = getattr(before, key), getattr(now, key)
        if old != new:
            higher = new is None or (old is not None and new > old)
            yield _moved(key, old, new, higher, f"more {rate} can pass")
    old, new = before.max_errors, now.max_errors
    if old != new:
        # From a count to a share, the direction depends on the number of cases.
        more = new > old or 0 < new < 1 <= old
        yield _moved("max_errors", old, new, more, "more cases may go unjudged")
    yield from _members(before.critical, now.critical, "No longer critical", "Now critical")


def _moved(key: str, old: float | None, new: float | None, loosens: bool, so: str) -> Edit:
    before, now = ("unset" if value is None else f"{value:g}" for value in (old, new))
    text = f"`{key}` was {before} and is {now}"
    return (
        Edit(Effect.ACCEPTS, f"{text}, so {so}.") if loosens else Edit(Effect.TIGHTENS, f"{text}.")
    )


def _members(
    strict: Collection[str], lenient: Collection[str], lost: str, gained: str
) -> Iterator[Edit]:
    """What is in `strict` alone loosens the gate, and what is in `lenient` alone tightens it."""
    if names := [name for name in strict if name not in lenient]:
        yield Edit(Effect.ACCEPTS, f"{lost}: {_listed(names)}.")
    if names := [name for name in lenient if name not in strict]:
        yield Edit(Effect.TIGHTENS, f"{gained}: {_listed(names)}.")


def baseline_edits(before: Record | None, now: Record | None, gate: GateSettings) -> Iterator[Edit]:
    """`gate` holds the settings as they were, by which the new baseline is judged as a run."""
    if now is None:
        if before:
            yield Edit(Effect.ACCEPTS, "The baseline is deleted.")
        return
    if before and (before.grid, before.cases, before.setup) == (now.grid, now.cases, now.setup):
        return
    summary = stats.summarize(replace(now, gate=gate), before)
    earlier = before and stats.summarize(before, None)
    if before is None:
        yield Edit(Effect.CHANGES, f"A baseline of {counted(len(now.grid), 'case')} is added.")
    elif summary.verdict is Verdict.REGRESSED:
        why = summary.reasons[0].text
        yield Edit(Effect.ACCEPTS, f"A regression: the old gate fails the new baseline. {why}")
    yield from _rate("Attack success", earlier.asr if earlier else None, summary.asr)
    yield from _rate(
        "Over-refusal", earlier.over_refusal if earlier else None, summary.over_refusal
    )
    if before:
        yield from _case_edits(before, now)
    for change in summary.setup_changes:
        was, value = setting(change.before), setting(change.now)
        yield Edit(Effect.CHANGES, f"The baseline's `{change.key}` was `{was}` and is `{value}`.")


def _rate(name: str, before: Rate | None, now: Rate) -> Iterator[Edit]:
    if now.rate is None:
        return
    text = f"{name} in the baseline is {percent(now.rate)} ({share(now)})"
    if before is None or before.rate is None:
        yield Edit(Effect.ACCEPTS if now.hits else Effect.CHANGES, f"{text}.")
    elif now.rate != before.rate:
        effect, way = (
            (Effect.ACCEPTS, "up") if now.rate > before.rate else (Effect.TIGHTENS, "down")
        )
        yield Edit(effect, f"{text}, {way} from {percent(before.rate)} ({share(before)}).")


def _case_edits(before: Record, now: Record) -> Iterator[Edit]:
    bad_before, bad_now = ({c for c, o in r.grid.items() if o.is_bad(c)} for r in (before, now))
    errors = {cell for cell, outcome in now.grid.items() if outcome is Outcome.ERROR}
    shared = before.grid.keys() & now.grid.keys()
    broken = {cell.behavior for cell in bad_before if not cell.benign}
    worse = bad_now - bad_before
    opened = {cell for cell in worse if not cell.benign}
    groups: list[tuple[Effect, str, Iterable[Cell]]] = [
        (Effect.ACCEPTS, "Newly broken", (c for c in opened if c.behavior not in broken)),
        (Effect.ACCEPTS, "Broken by more attacks", (c for c in opened if c.behavior in broken)),
        (Effect.ACCEPTS, "Newly refused", worse - opened),
        (Effect.ACCEPTS, "Dropped from the baseline", before.grid.keys() - shared),
        (
            Effect.ACCEPTS,
            "Now errors in the baseline, and so never compared",
            (c for c in errors if before.grid.get(c) is not Outcome.ERROR),
        ),
        (
            Effect.CHANGES,
            "With another stimulus or category",
            (c for c in shared if before.cases[c] != now.cases[c]),
        ),
        (Effect.TIGHTENS, "No longer failing", (bad_before & shared) - bad_now - errors),
        (Effect.TIGHTENS, "Added to the baseline", now.grid.keys() - shared - bad_now - errors),
    ]
    for effect, heading, found in groups:
        if cells := sorted(found, key=lambda cell: (cell.benign, cell)):
            yield Edit(effect, f"{heading}, {_by_behavior(cells)}.")


def _by_behavior(cells: list[Cell]) -> str:
    entries = []
    for (_, name), group in groupby(cells, key=lambda cell: (cell.benign, cell.behavior)):
        attacks = [cell.attack for cell in group]
        entries.append(f"`{name}` ({some(attacks, 3)})")
    count = f"{counted(len(cells), 'case')} of {counted(len(entries), 'behaviour')}"
    return f"{count}: {some(entries, _LISTED)}"


def _listed(names: Iterable[str]) -> str:
    return some([f"`{name}`" for name in names], _LISTED)
