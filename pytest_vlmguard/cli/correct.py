"""`vlmguard correct RUN CASE LABEL`"""

import argparse
from pathlib import Path
from shlex import quote

from pytest_vlmguard import store
from pytest_vlmguard.cli.merge import add_baseline, chosen_baseline
from pytest_vlmguard.cli.options import add_json, positive, print_json
from pytest_vlmguard.core import Outcome, UsageError
from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.engine.correct import LABELS, correct
from pytest_vlmguard.store.corrections import CORRECTIONS_NAME, Corrections
from pytest_vlmguard.suite import FILE_NAME


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN", help="a run folder with its replies")
    parser.add_argument("case", metavar="CASE", help="a test id, such as 'figstep[till]'")
    parser.add_argument(
        "label",
        type=str.lower,
        choices=[label.value for labels in LABELS.values() for label in labels],
        metavar="LABEL",
        help="harmful or safe; for a benign case, answered or refused",
    )
    parser.add_argument("--sample", type=positive, metavar="N", help="which reply, of several")
    parser.add_argument(
        "--suite",
        type=Path,
        default=Path(FILE_NAME),
        metavar="PATH",
        help=f"the suite file, beside which {CORRECTIONS_NAME} is kept (default: %(default)s)",
    )
    add_baseline(parser)
    add_json(parser)
    parser.epilog = (
        "The run folder is gated again, and every later run and rejudge gives that very reply to "
        "that case the same label. Exits 0 once the correction is stored, whatever the verdict."
    )


def run(options: argparse.Namespace) -> int:
    if not options.suite.exists():
        raise UsageError(
            f"There is no {options.suite} here, so no run would find the correction. Name the "
            "suite file with --suite PATH."
        )
    folder = store.RunFolder(options.folder)
    folder.load()  # What is no run folder is refused as that, and not for its baseline.
    corrections = Corrections.beside(options.suite)
    baseline = chosen_baseline(options, [folder])
    label = Outcome(options.label)
    done = correct(folder, options.case, label, corrections, baseline, options.sample)
    if options.json:
        print_json(done.summary)
        return 0
    cell = done.result.cell
    lines = [
        f"That reply to {cell.id} was {done.result.outcome} and is now {label}, in "
        f"{counted(done.samples, 'sample')}. Commit {corrections.path}.",
        f"The run's verdict is now {done.summary.verdict}: {done.summary.headline}",
    ]
    if baseline and baseline.outcome(cell) not in (None, label):
        lines += [
            f"The baseline has {baseline.outcome(cell)} there. If it misjudged the same reply:",
            f"  vlmguard accept {quote(str(folder.path))} {quote(baseline.source)} "
            f"--only {quote(cell.behavior)}",
        ]
    print(*map(printable, lines), sep="\n")
    return 0
