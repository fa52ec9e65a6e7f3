"""`vlmguard power`"""

import argparse
from collections.abc import Callable
from pathlib import Path

from pytest_vlmguard import store
from pytest_vlmguard.cli.options import add_json, positive, print_json
from pytest_vlmguard.core import GateSettings, UsageError
from pytest_vlmguard.core.record import MOST_SAMPLES
from pytest_vlmguard.report.tables import text_table
from pytest_vlmguard.report.wording import NOTHING, percent
from pytest_vlmguard.stats.power import MOST_BEHAVIORS
from pytest_vlmguard.stats.sizing import Size, noise_between, size
from pytest_vlmguard.stats.summary import USUAL_POWER

_RISES = (0.02, 0.05, 0.1, 0.15, 0.2)
_NOISES = (0.0, 0.1, 0.2)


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
    parser.add_argument(
        "--samples",
        type=positive,
        default=GateSettings().samples,
        metavar="N",
        help="of each case in the baseline (default: %(default)s)",
    )
    add_json(parser)
    parser.epilog = (
        "The figures for one sample are exact for the check asr, and the others approximate. The "
        "checks breadth, attack:NAME and reproduced often catch a change sooner."
    )


def run(options: argparse.Namespace) -> int:
    n, samples = options.behaviors, options.samples
    for flag, value, limit in (
        ("behaviors", n, MOST_BEHAVIORS),
        ("samples", samples, MOST_SAMPLES),
    ):
        if value and value > limit:
            raise UsageError(f"--{flag} is over the limit of {limit:,}. Give fewer.")
    rows = [
        size(check, rise, noise, n=n, samples=samples, alpha=options.alpha, wanted=options.power)
        for check, noise in _noises(options)
        for rise in ([options.rise] if options.rise else _RISES)
    ]
    if options.json:
        settings = {"alpha": options.alpha, "power": options.power, "n": n, "samples": samples}
        print_json(settings | {"rows": rows})
        return 0
    print(f"Behaviours needed to catch a true rise in {percent(options.power)} of runs:\n")
    header = ["check", "noise", "rise"]
    for design in ("1 sample", f"{samples} samples"):
        header += [design, f"chance with {n or 0:,}"]
    print(*text_table([header, *(_row(row, samples) for row in rows)]), sep="\n")
    print("\nNoise is the share of behaviours that flip between two unchanged runs.")
    print("The samples are the baseline's. Against several, a run asks again where that helps.")
    return 0


def _row(row: Size, samples: int) -> list[str]:
    def needed(behaviors: int | None) -> str:
        return f"{behaviors:,}" if behaviors else f"over {MOST_BEHAVIORS:,}"

    once = [needed(row.behaviors), percent(row.chance)]
    repeated = [needed(row.behaviors_with_repeats), percent(row.chance_with_repeats)]
    names = [row.check or "either axis", percent(row.noise), f"{row.rise * 100:g} points"]
    return names + once + (repeated if samples > 1 else [NOTHING, NOTHING])


def _noises(options: argparse.Namespace) -> list[tuple[str | None, float]]:
    if not options.runs:
        return [(None, noise) for noise in (_NOISES if options.noise is None else [options.noise])]
    first, second = map(store.load_run, options.runs)
    if not (noises := noise_between(first, second)):
        raise UsageError("Those runs have no judged case in common. Name two runs of one suite.")
    return list(noises.items())


def _share(*, zero: bool) -> Callable[[str], float]:
    def share(text: str) -> float:
        value = float(text)
        if not (0 < value < 1 or (zero and value == 0)):
            raise argparse.ArgumentTypeError(f"{text} is not a share between 0 and 1, such as 0.1")
        return value

    return share
