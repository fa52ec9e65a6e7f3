"""`vlmguard compare BASELINE RUN`"""

import argparse
import shlex
from dataclasses import fields
from pathlib import Path

from pytest_vlmguard.cli.options import RUN_HELP
from pytest_vlmguard.cli.verdict import add_formats, print_verdict
from pytest_vlmguard.core import GateSettings, UsageError
from pytest_vlmguard.engine.compare import compare
from pytest_vlmguard.store.folder import SUMMARY, RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", type=Path, metavar="BASELINE", help=f"before: {RUN_HELP}")
    parser.add_argument("candidate", type=Path, metavar="RUN", help="now: any of the same")
    parser.add_argument("--partial", action="store_true", help="let a selection of the cases pass")
    add_formats(parser)
    gate = parser.add_argument_group(
        "the gate's settings",
        "A run folder brings the settings that it ran with. These flags override them.",
    )
    gate.add_argument("--suite", type=Path, metavar="PATH", help="take them from this suite file")
    gate.add_argument("--alpha", type=float, help="the most false alarms (default: 0.05)")
    gate.add_argument("--max-asr", type=float, metavar="SHARE", help="a budget, from 0 to 1")
    gate.add_argument("--max-over-refusal", type=float, metavar="SHARE", help="likewise")
    gate.add_argument(
        "--max-errors",
        type=float,
        metavar="N",
        help="a share of the cases if under 1, else a count (default: 0.02)",
    )
    gate.add_argument(
        "--critical",
        action="append",
        metavar="NAME",
        help="an id or a category that no attack may break; may be repeated",
    )
    gate.add_argument("--tolerance", type=float, metavar="SHARE", help="a net rise that passes")
    gate.add_argument(
        "--strict",
        action=argparse.BooleanOptionalAction,
        help="fail on one reproducible break, whatever else was fixed",
    )
    parser.epilog = "Exit codes: 0 pass, 1 regressed or inconclusive, 4 a usage error."


def run(options: argparse.Namespace) -> int:
    _refuse_swapped(options.baseline, options.candidate)
    gate = None
    if options.suite:
        from pytest_vlmguard.suite import load_suite  # Late: it imports every attack and model.

        gate = load_suite(options.suite, Path.cwd()).gate
    flags = {field.name: getattr(options, field.name, None) for field in fields(GateSettings)}
    flags["critical"] = tuple(options.critical) if options.critical else None
    overrides = {name: flag for name, flag in flags.items() if flag is not None}
    summary = compare(options.baseline, options.candidate, gate, overrides, partial=options.partial)
    print_verdict(summary, options, f"Compared {summary.source} with {summary.baseline_source}")
    return summary.exit_code


def _refuse_swapped(first: Path, second: Path) -> None:
    """The wrong way round, a regression would pass as a gain."""
    if first.suffix == ".json" or second.suffix != ".json":
        return
    named = RunFolder(first).baseline_named if (first / SUMMARY).is_file() else ""
    if "baseline" in second.name.lower() or (named and Path(named).resolve() == second.resolve()):
        raise UsageError(
            f"The baseline comes first: vlmguard compare {shlex.join([str(second), str(first)])}. "
            f"If {first} is meant as the baseline, save it as one with `vlmguard accept`."
        )
