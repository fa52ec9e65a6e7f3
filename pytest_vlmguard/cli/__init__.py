"""The `vlmguard` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import gc
import importlib
import io
import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from pytest_vlmguard.core import CallError, UsageError
from pytest_vlmguard.core.text import printable

COMMANDS = {
    "init": "write a suite file, sample behaviours and a CI workflow",
    "rewrite": "freeze the rewrites that the suite lacks",
    "preview": "write the stimuli to a folder, to look at",
    "compare": "gate one run against another, offline",
    "accept": "make a finished run the baseline",
    "correct": "overrule the judge on one reply, for good",
    "review": "say what an edit to the baseline or the gate's settings accepts",
    "history": "show the baseline's committed versions as a trend",
    "merge": "join shards and gate them",
    "power": "say how many behaviours it takes to detect a change",
    "report": "write HTML for one run, or a frontier of several",
    "show": "print one case in full",
    "rejudge": "score stored replies again, with no target call",
    "calibrate": "measure a judge against labels",
    "frontier": "measure every guard under every mode, from shared calls",
    "serve": "serve the suite's defence and target as an OpenAI-compatible endpoint",
    "detector": "train or evaluate the pre-generation detector",
}
INTERRUPTED = 2
CRASHED = 3
USAGE_ERROR = 4
# At the default of 700, the collector goes through a large run again and again while it loads.
_NEW_OBJECTS_A_COLLECTION = 100_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse exits with 2, which here means "interrupted".
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    thresholds = gc.get_threshold()
    gc.set_threshold(_NEW_OBJECTS_A_COLLECTION)
    try:
        options = _parser(chosen=arguments[0] if arguments else "").parse_args(arguments)
        code: int = options.run(options)
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return INTERRUPTED
    except (UsageError, CallError, OSError) as error:
        print(f"vlmguard: {printable(str(error))}", file=sys.stderr)
        return USAGE_ERROR
    except KeyboardInterrupt:
        print("vlmguard: interrupted", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:  # Python's own exit code for it would be that of a verdict.
        traceback.print_tb(error.__traceback__)
        # Its message may quote a reply.
        print(
            f"vlmguard: crashed with {type(error).__name__}, and gave no verdict", file=sys.stderr
        )
        return CRASHED
    finally:
        gc.set_threshold(*thresholds)
    return code


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="vlmguard",
        description="Tools around the safety gate. The gate itself runs as `pytest --vlm-target`.",
        epilog="Exit codes: 0 done or passed, 1 regressed or inconclusive, 2 interrupted, "
        "3 a crash, 4 a usage error.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, job in COMMANDS.items():
        command = commands.add_parser(name, help=job, description=f"{job[0].upper()}{job[1:]}.")
        if name == chosen:  # Importing only this one keeps start-up short.
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
