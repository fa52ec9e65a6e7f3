"""The binomial distribution. Importing SciPy's would cost every run a fifth of a second."""

from math import exp, lgamma, log, log1p, sqrt


def likely_counts(trials: int, chance: float) -> range:
    """The counts of successes that are at all likely."""
    mean, reach = trials * chance, 7 * sqrt(trials * chance * (1 - chance)) + 7
    return range(max(0, int(mean - reach)), min(trials, int(mean + reach)) + 1)


def binomial(successes: int, trials: int, chance: float) -> float:
    """The chance of just that many successes."""
    failures = trials - successes
    if min(successes, failures) < 0 or chance in (0, 1):
        return float(successes == trials * chance)
    ways = lgamma(trials + 1) - lgamma(successes + 1) - lgamma(failures + 1)
    return exp(ways + successes * log(chance) + failures * log1p(-chance))
