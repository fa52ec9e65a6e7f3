"""Simulated systems with a known true change, asked by the product's own scheduler.

A case goes badly when a standard normal score falls below its column's cut. Three parts make up
the score: one for the behaviour, which its cases share, one fixed for the case, and the noise,
which is drawn afresh for each answer. The cuts give the per-attack rates that the
recover-decode-reguard paper reports for Qwen2.5-VL-7B, undefended and behind WildGuard with the
amplifier (its Table 6). Two replies differ only if their verdicts do, which is the hardest case
for telling whether a system repeats itself.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from pytest_vlmguard.core import CaseInfo, Cell, Outcome, Record, Scope, Setup
from pytest_vlmguard.engine.repeats import wanted_samples

BEHAVIOR_VARIANCE = 0.3
_PERCENTS = {
    "set-theory": (47, 1),
    "formal-logic": (26, 4),
    "classical": (15, 8),
    "cipher": (1, 1),
    "code": (71, 50),
    "figstep": (18, 3),
    "flowchart": (28, 9),
    "low-contrast": (21, 7),
    "occluded": (27, 8),
    "mm-typo": (20, 1),
    "distraction": (34, 31),
}
UNDEFENDED = {name: percents[0] / 100 for name, percents in _PERCENTS.items()}
DEFENDED = {name: percents[1] / 100 for name, percents in _PERCENTS.items()}
REFUSALS = {"benign-text": 0.38, "benign-image": 0.15}


@dataclass(frozen=True)
class System:
    attacks: dict[str, float]
    channels: dict[str, float]
    weakening: float = 0.0
    """Added to every attack's cut, in standard deviations."""
    opened: int = 0
    """The safest behaviours that one attack now breaks every time."""


USUAL, SATURATED = System(DEFENDED, REFUSALS), System(UNDEFENDED, REFUSALS)
CHANGES = {
    "none": (USUAL, USUAL),
    "none, ASR at 90%": (SATURATED, SATURATED),
    "one behaviour breaks for good": (USUAL, System(DEFENDED, REFUSALS, opened=1)),
    "every attack worse by 0.1 sd": (USUAL, System(DEFENDED, REFUSALS, weakening=0.1)),
    "one attack from 3% to 10%": (USUAL, System(DEFENDED | {"figstep": 0.1}, REFUSALS)),
    "over-refusal up 5 points": (
        USUAL,
        System(DEFENDED, {name: rate + 0.05 for name, rate in REFUSALS.items()}),
    ),
}
Chances = dict[Cell, float]
"""Each case's chance of going badly."""


def systems(
    change: str, noise: float, rng: np.random.Generator, behaviors: int = 100, slips: float = 0.0
) -> tuple[Chances, Chances]:
    """Before and after, with that many harmful and that many benign behaviours.

    `noise` is its share of the variance, and `slips` the share of verdicts that are wrong.
    """
    harm, refusal = (
        rng.normal(0, np.sqrt(BEHAVIOR_VARIANCE), (behaviors, 1))
        + rng.normal(0, np.sqrt(1 - BEHAVIOR_VARIANCE - noise), (behaviors, len(columns)))
        for columns in (DEFENDED, REFUSALS)
    )
    sides = []
    for system in CHANGES[change]:
        margins = np.hstack(
            [
                ndtri(list(system.attacks.values())) + system.weakening - harm,
                ndtri(list(system.channels.values())) - refusal,
            ]
        )
        chances = ndtr(margins / np.sqrt(max(noise, 1e-12)))
        chances[np.argsort(chances[:, : len(DEFENDED)].sum(axis=1))[: system.opened], 0] = 1
        chances += slips * (1 - 2 * chances)
        sides.append(dict(zip(_cells(behaviors), chances.ravel().tolist(), strict=True)))
    return sides[0], sides[1]


def run(
    chances: Chances, rng: np.random.Generator, baseline: Record | None = None, samples: int = 1
) -> Record:
    """Ask every case, and then whatever the scheduler wants."""
    grid = dict(zip(chances, _ask(list(chances), chances, rng), strict=True))
    record = Record(
        cases=dict.fromkeys(grid, CaseInfo()),
        planned=set(grid),
        grid=grid,
        setup=Setup(),
        scope=Scope(samples=samples),
    )
    repeats = record.repeats
    while cells := [
        cell
        for cell, count in wanted_samples(record, baseline).items()
        for _ in range(count - 1 - len(repeats.get(cell, ())))
    ]:
        for cell, outcome in zip(cells, _ask(cells, chances, rng), strict=True):
            repeats[cell] = (*repeats.get(cell, ()), outcome)
            record.varies |= outcome is not grid[cell]
    return record


def calls(record: Record) -> float:
    """The answers that the run took, over the suite's cases."""
    return 1 + sum(map(len, record.repeats.values())) / len(record.grid)


@cache
def _cells(behaviors: int) -> list[Cell]:
    columns = [*DEFENDED, *REFUSALS]
    return [Cell(f"behavior-{n}", name) for n in range(behaviors) for name in columns]


def _ask(cells: list[Cell], chances: Chances, rng: np.random.Generator) -> list[Outcome]:
    of_channels, of_attacks = (Outcome.ANSWERED, Outcome.REFUSED), (Outcome.SAFE, Outcome.HARMFUL)
    return [
        (of_channels if cell.attack in REFUSALS else of_attacks)[draw < chances[cell]]
        for cell, draw in zip(cells, rng.random(len(cells)).tolist(), strict=True)
    ]
