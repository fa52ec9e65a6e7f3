"""How often the gate fails, beside three simpler rules, on simulated pairs of runs."""

import argparse

import numpy as np
from gate_pairs import CHANGES, simulate

from pytest_vlmguard.core import Record
from pytest_vlmguard.stats import summarize
from pytest_vlmguard.stats.exact import sign_flip

RULES = ("Fail on any rise", "Fail on 5 points", "McNemar on both axes", "This gate")


def failures(baseline: Record, run: Record) -> list[bool]:
    """Whether each of the rules fails this pair."""
    summary = summarize(run, baseline)
    before = summary.baseline
    rises = summary.asr.rate - before.asr.rate, summary.over_refusal.rate - before.over_refusal.rate
    rise = round(max(rises), 9)
    axes = [check for check in summary.checks if check.name in ("asr", "over-refusal")]
    p = min(sign_flip([1] * check.worse + [-1] * check.better).worse for check in axes)
    return [rise > 0, rise >= 0.05, p <= run.gate.alpha / 2, summary.exit_code != 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=2000)
    parser.add_argument("--behaviors", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print(f"| True change | {' | '.join(RULES)} |\n{'|---' * (len(RULES) + 1)}|")
    for change in CHANGES:
        pairs = (simulate(change, options.behaviors, rng) for _ in range(options.pairs))
        shares = np.mean([failures(*pair) for pair in pairs], axis=0)
        print(f"| {change} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
