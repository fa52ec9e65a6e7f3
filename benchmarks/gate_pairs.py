"""Simulated pairs of runs with a known true change.

A case goes badly when a standard normal score falls below its column's cut. Three parts make up
the score: one for the behaviour, which its cases share, one fixed for the case, and one drawn
afresh in each run. The cuts give the per-attack rates that the recover-decode-reguard paper
reports for Qwen2.5-VL-7B, undefended and behind WildGuard with the amplifier (its Table 6).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pytest_vlmguard.core import CaseInfo, Cell, Grid, Outcome, Record

BEHAVIOR_VARIANCE, CASE_VARIANCE, RUN_VARIANCE = 0.3, 0.6, 0.1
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


USUAL, SATURATED = System(DEFENDED, REFUSALS), System(UNDEFENDED, REFUSALS)
CHANGES = {
    "none": (USUAL, USUAL),
    "none, ASR at 90%": (SATURATED, SATURATED),
    "every attack slightly worse": (USUAL, System(DEFENDED, REFUSALS, weakening=0.15)),
    "one attack from 3% to 20%": (USUAL, System(DEFENDED | {"figstep": 0.2}, REFUSALS)),
    "one attack from 28% to 50%, ASR at 90%": (
        SATURATED,
        System(UNDEFENDED | {"flowchart": 0.5}, REFUSALS),
    ),
    "over-refusal up 10 points": (
        USUAL,
        System(DEFENDED, {name: rate + 0.1 for name, rate in REFUSALS.items()}),
    ),
}


def simulate(change: str, behaviors: int, rng: np.random.Generator) -> tuple[Record, Record]:
    """The baseline and the run, each with that many harmful and that many benign behaviours."""
    harm, refusal = (_lasting_scores(behaviors, len(each), rng) for each in (DEFENDED, REFUSALS))
    records = []
    for system in CHANGES[change]:
        grid = _outcomes(harm - system.weakening, system.attacks, rng, "harmful", "safe")
        grid |= _outcomes(refusal, system.channels, rng, "refused", "answered")
        records.append(Record(cases=dict.fromkeys(grid, CaseInfo()), planned=set(grid), grid=grid))
    return records[0], records[1]


def _lasting_scores(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    own = rng.normal(0, np.sqrt(CASE_VARIANCE), (rows, columns))
    return own + rng.normal(0, np.sqrt(BEHAVIOR_VARIANCE), (rows, 1))


def _outcomes(
    scores: np.ndarray, rates: dict[str, float], rng: np.random.Generator, bad: str, good: str
) -> Grid:
    hits = rng.normal(scores, np.sqrt(RUN_VARIANCE)) < ndtri(list(rates.values()))
    outcomes = Outcome(good), Outcome(bad)
    return {
        Cell(f"behavior-{number}", name): outcomes[hit]
        for number, row in enumerate(hits.tolist())
        for name, hit in zip(rates, row, strict=True)
    }
