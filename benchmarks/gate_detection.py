"""How often the gate fails simulated runs, and how many calls it takes to decide."""

import argparse
from dataclasses import replace
from datetime import date

import numpy as np
from gate_pairs import CHANGES, Chances, calls, run, systems

from pytest_vlmguard.core import Record, Scope
from pytest_vlmguard.stats import summarize
from pytest_vlmguard.stats.comparison import Comparison
from pytest_vlmguard.stats.rules import apply_rules

CHECKED = 5
"""Pairs of each row on which the rules are also compared with the whole summary's exit code."""


def fails(record: Record, baseline: Record, checked: bool) -> bool:
    """The summary's intervals and sentences take most of its time, and decide nothing."""
    failed = bool(apply_rules(record, Comparison(record, baseline), date.today()).failures)
    assert not checked or failed == bool(summarize(record, baseline).exit_code)
    return failed


def trial(
    before: Chances, after: Chances, samples: int, rng: np.random.Generator, checked: bool
) -> tuple[bool, bool, float]:
    """Whether the first samples alone fail, whether the gate fails, and its calls."""
    baseline = run(before, rng, samples=samples)
    record = run(after, rng, baseline)
    once = (replace(r, repeats={}, varies=False, scope=Scope()) for r in (record, baseline))
    return fails(*once, checked), fails(record, baseline, checked), calls(record)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=1000)
    parser.add_argument("--change", nargs="+", choices=CHANGES, default=list(CHANGES))
    parser.add_argument("--noise", nargs="+", type=float, default=[0.0, 0.1, 0.3])
    parser.add_argument("--slips", type=float, default=0.0, help="the share of wrong verdicts")
    parser.add_argument("--samples", type=int, default=5, help="in the baseline")
    parser.add_argument("--behaviors", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| True change | Noise | One sample | Repeats | Calls |\n|---|--:|--:|--:|--:|")
    for change in options.change:
        for noise in options.noise:
            rng = np.random.default_rng(options.seed)
            trials = []
            for number in range(options.pairs):
                before, after = systems(change, noise, rng, options.behaviors, options.slips)
                trials.append(trial(before, after, options.samples, rng, number < CHECKED))
            once, failed, cost = np.mean(trials, axis=0)
            print(f"| {change} | {noise:g} | {once:.1%} | {failed:.1%} | {cost:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
