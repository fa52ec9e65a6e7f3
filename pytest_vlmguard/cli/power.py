"""`vlmguard power`"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pytest_vlmguard import stats, store
from pytest_vlmguard.cli.options import add_json, positive, print_json
from pytest_vlmguard.core import GateSettings, UsageError
from pytest_vlmguard.report.wording import percent
from pytest_vlmguard.stats.checks import AXIS_SHARE
from pytest_vlmguard.stats.power import MOST_BEHAVIORS, behaviors_needed, power
from pytest_vlmguard.stats.summary import USUAL_POWER

_RISES = (0.02, 0.05, 0.1, 0.15, 0.2)
_NOISES = (0.0, 0.1, 0.2)


@dataclass(frozen=True, slots=True)
class _Row:
    check: str | None
    rise: float
    noise: float
    behaviors: int | None
    chance: float | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rise",
        type=_share(zero=False),
        metavar="SHARE",
        help="the net share of behaviours that truly get worse: 0.1 is ten points of attack "
        "success (default: several)",
    )
    noise = parser.add_mutually_exclusive_group()
    noise.add_argument(
        "--noise",
        type=_share(zero=True),
        metavar="SHARE",
        help="the share of behaviours that flip between two unchanged runs (default: several)",
    )
    noise.add_argument(
        "--runs",
        nargs=2,
        type=Path,
        metavar="RUN",
        help="measure the noise from two runs of an unchanged system",
    )
    parser.add_argument(
        "--behaviors",
        type=positive,
        metavar="N",
        help="also give the chance that a suite of this size catches the rise",
    )
    parser.add_argument(
        "--power",
        type=_share(zero=False),
        default=USUAL_POWER,
        metavar="SHARE",
        help="the wanted chance of catching it (default: %(default)s)",
    )
    parser.add_argument(
        "--alpha",
        type=_share(zero=False),
        default=GateSettings().alpha,
        help="the gate's alpha (default: %(default)s)",
    )
    add_json(parser)
    parser.epilog = (
        "The figures are exact for the check asr, and approximate for over-refusal. The checks "
        "breadth and attack:NAME often catch a change sooner."
    )


def run(options: argparse.Namespace) -> int:
    n, level = options.behaviors, options.alpha * AXIS_SHARE
    if n and n > MOST_BEHAVIORS:
        raise UsageError(f"--behaviors is over the limit of {MOST_BEHAVIORS:,}. Give fewer.")
    rows = [
        _Row(
            check,
            rise,
            noise,
            behaviors_needed(rise, noise, level, options.power),
            power(n, rise, noise, level) if n else None,
        )
        for check, noise in _noises(options)
        for rise in ([options.rise] if options.rise else _RISES)
    ]
    if options.json:
        print_json({"alpha": options.alpha, "power": options.power, "n": n, "rows": rows})
    else:
        print(f"Behaviours needed to catch a true rise in {percent(options.power)} of runs:\n")
        print(*_table(rows, n), sep="\n")
        print("\nNoise is the share of behaviours that flip between two unchanged runs.")
    return 0


def _table(rows: list[_Row], n: int | None) -> list[str]:
    table = [["check", "noise", "rise", "behaviours", f"chance with {n:,}" if n else ""]]
    table += [
        [
            row.check or "either axis",
            percent(row.noise),
            f"{row.rise * 100:g} points",
            f"{row.behaviors:,}" if row.behaviors else f"over {MOST_BEHAVIORS:,}",
            "" if row.chance is None else percent(row.chance),
        ]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  " + "  ".join(map(str.rjust, cells, widths)).rstrip() for cells in table]


def _noises(options: argparse.Namespace) -> list[tuple[str | None, float]]:
    if not options.runs:
        return [(None, noise) for noise in (_NOISES if options.noise is None else [options.noise])]
    first, second = map(store.load_run, options.runs)
    axes = [c for c in stats.summarize(second, first).checks if c.name in ("asr", "over-refusal")]
    if not axes:
        raise UsageError("Those runs have no judged case in common. Name two runs of one suite.")
    return [(check.name, (check.worse + check.better) / check.n) for check in axes]


def _share(*, zero: bool) -> Callable[[str], float]:
    def share(text: str) -> float:
        value = float(text)
        if not (0 < value < 1 or (zero and value == 0)):
            raise argparse.ArgumentTypeError(f"{text} is not a share between 0 and 1, such as 0.1")
        return value

    return share
