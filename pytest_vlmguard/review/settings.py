"""What an edit to the suite file does to the gate."""

import math
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from pytest_vlmguard.core import GateSettings, Waiver
from pytest_vlmguard.review.edits import Edit, Effect, listed
from pytest_vlmguard.suite.file import Contents, SuiteFile
from pytest_vlmguard.suite.settings import resolve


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
            yield Edit(Effect.CHANGES, f"Changed under `[{name}]`: {listed(changed)}.")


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
    if before.tolerance != now.tolerance:
        higher = now.tolerance > before.tolerance
        yield _moved("tolerance", before.tolerance, now.tolerance, higher, "a larger rise passes")
    if before.samples != now.samples:
        fewer, so = now.samples < before.samples, "the next baseline will catch less"
        yield _moved("samples", before.samples, now.samples, fewer, so)
    if before.strict and not now.strict:
        yield Edit(Effect.ACCEPTS, "`strict` is off, so a fix can pay for a new break.")
    elif now.strict and not before.strict:
        yield Edit(Effect.TIGHTENS, "`strict` is on.")
    yield from _waiver_edits(_longest(before.waivers), _longest(now.waivers))


def _longest(waivers: tuple[Waiver, ...]) -> dict[str, Waiver]:
    return {waiver.behavior: waiver for waiver in sorted(waivers, key=lambda each: each.until)}


def _waiver_edits(before: dict[str, Waiver], now: dict[str, Waiver]) -> Iterator[Edit]:
    for name, waiver in now.items():
        old = before.get(name)
        was = f", and was until {old.until}" if old and old.until != waiver.until else ""
        text = f"`{name}` is waived until {waiver.until}{was}: {waiver.reason}"
        if old is None or waiver.until > old.until:
            yield Edit(Effect.ACCEPTS, text)
        elif old != waiver:
            yield Edit(Effect.TIGHTENS if waiver.until < old.until else Effect.CHANGES, text)
    if lifted := sorted(before.keys() - now.keys()):
        yield Edit(Effect.TIGHTENS, f"No longer waived: {listed(lifted)}.")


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
        yield Edit(Effect.ACCEPTS, f"{lost}: {listed(names)}.")
    if names := [name for name in lenient if name not in strict]:
        yield Edit(Effect.TIGHTENS, f"{gained}: {listed(names)}.")
