"""How often the 95% interval on kappa holds the true value, over simulated label sheets."""

from itertools import product

import numpy as np

from pytest_vlmguard.judges.agreement import Pair, agreement

SHEETS = 1000


def coverage(rows, flagged, wrong, random):
    judged = flagged * (1 - wrong) + (1 - flagged) * wrong
    by_chance = flagged * judged + (1 - flagged) * (1 - judged)
    truth = (1 - wrong - by_chance) / (1 - by_chance)
    held = []
    for _ in range(SHEETS):
        labels = random.random(rows) < flagged
        verdicts = labels ^ (random.random(rows) < wrong)
        if interval := agreement(map(Pair, labels.tolist(), verdicts.tolist())).kappa_ci:
            held.append(interval[0] <= truth <= interval[1])
    return np.mean(held)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    for rows, flagged, wrong in product((30, 100), (0.1, 0.5), (0.03, 0.15)):
        share = coverage(rows, flagged, wrong, random)
        print(f"{rows} rows, {flagged:.0%} flagged, judge wrong on {wrong:.0%}: {share:.1%}")
