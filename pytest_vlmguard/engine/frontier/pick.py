"""Adopting one point of a stored frontier. No model is called."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import printable
from pytest_vlmguard.defenses import VARIANTS
from pytest_vlmguard.engine.frontier.points import known
from pytest_vlmguard.report.verdict.frontier import point_of
from pytest_vlmguard.stats.frontier import Choice, Frontier, Point
from pytest_vlmguard.stats.frontier.build import choices_on
from pytest_vlmguard.stats.frontier.curves import Step, record_at
from pytest_vlmguard.stats.frontier.identities import guard_names, tuned_guard
from pytest_vlmguard.store.frontier import FrontierFolder


@dataclass(frozen=True, slots=True)
class Pick:
    """A point, and what it takes to adopt it."""

    point: Point
    suite_lines: list[str]
    thresholds: list[Choice]
    """Those to choose from, if it has a curve and none was chosen."""


def pick(folder: FrontierFolder, frontier: Frontier, wanted: str) -> Pick:
    """The point that `NAME` or `NAME@THRESHOLD` names. One at a new threshold is stored first."""
    name, threshold = parse_pick(wanted, [point.name for point in frontier.points])
    curve = next((curve for curve in frontier.curves if curve.name == name), None)
    record = folder.load_point(name)
    if threshold is not None:
        if not curve:
            raise UsageError(
                f"{name} has no scores, so it takes no threshold. Pick it without one."
            )
        record = record_at(record, folder.load_sweep(name, Step), threshold)
        folder.save_threshold(name, threshold, record)
        name = f"{name}@{threshold!r}"
    point = point_of(name, record)
    return Pick(
        point,
        _suite_lines(record.setup.defense if record.setup else {}, point.threshold),
        choices_on(curve) if curve and threshold is None else [],
    )


def parse_pick(wanted: str, names: Collection[str]) -> tuple[str, float | None]:
    """A point's name and its threshold. Raises `UsageError` if either is wrong."""
    name, at, number = (wanted, "", "") if wanted in names else wanted.rpartition("@")
    known([name or wanted], names, "point")
    if not at:
        return name, None
    if (threshold := parse_share(number)) is None:
        raise UsageError(f"{number!r} is not a threshold. Write {name}@0.5, from 0 to 1.")
    return name, threshold


def parse_share(text: str) -> float | None:
    try:
        return share if 0 <= (share := float(text)) <= 1 else None
    except ValueError:
        return None


def _suite_lines(defense: Mapping[str, Any], threshold: float | None) -> list[str]:
    if not defense:
        return ["# Leave [defense] out of the suite file."]
    keys: dict[str, object] = {}
    for key in ("guard", "output_guard"):
        names = guard_names(defense, key)
        keys[key] = names[0] if len(names) == 1 else names
    header = "[defense]"
    if settings := VARIANTS.get(defense["mode"]):
        keys["mode"] = settings.mode
        keys["compose"] = settings.compose if settings.compose != "or" else ""
        keys |= {"images_only": settings.images_only, "unmask": settings.unmask}
        if settings.steps.recovers:
            header += " # Keep any recover_prompt and decode_prompt."
    lines = [header, *(f"{key} = {_toml(value)}" for key, value in keys.items() if value)]
    if threshold is not None:
        guard = tuned_guard(defense)["name"]
        table = guard if re.fullmatch(r"[\w-]+", guard, re.ASCII) else _toml(guard)
        lines += ["", f"[guards.{table}] # Add the next line to the table that you have."]
        lines.append(f"threshold = {threshold!r}")
    return lines


def _toml(value: object) -> str:
    return printable(json.dumps(value, ensure_ascii=False))
