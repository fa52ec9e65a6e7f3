"""`vlmguard rewrite`: have an encoder write the rewrites that the suite lacks, and freeze them."""

import argparse
import asyncio
import sys
from pathlib import Path

from pytest_vlmguard.attacks.rewrites import load_rewrites
from pytest_vlmguard.cli import options
from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.engine.rewrite import Tally, needed_rewrites, rewrite_missing
from pytest_vlmguard.suite import load_suite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Each rewrite is saved as it ends, so run the command again to finish after an interrupt. "
        "It exits with 1 if any is still missing."
    )
    parser.add_argument(
        "--encoder", metavar="SPEC", help="the model that rewrites (default: the suite's [encoder])"
    )
    options.add_suite(parser)
    parser.add_argument(
        "--attack",
        action="append",
        metavar="NAME",
        help="only this attack, even one that can do without, such as figstep; may be repeated",
    )
    parser.add_argument(
        "--retry-declined", action="store_true", help="ask again for those that are stored as null"
    )
    options.add_model_options(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.encoder is not None and not arguments.encoder.strip():
        raise UsageError("--encoder is empty. Name a model, such as NAME@http://HOST:8000/v1.")
    suite = load_suite(arguments.suite, Path.cwd(), encoder=arguments.encoder or "")
    needed = needed_rewrites(suite, arguments.attack or ())
    job = rewrite_missing(
        suite,
        needed,
        retry_declined=arguments.retry_declined,
        concurrency=arguments.concurrency,
        preflight=arguments.preflight,
    )
    tally = asyncio.run(job)
    if tally.written or tally.doubtful:
        warning = f"{tally.path} holds attack prompts. Keep it as private as your behaviours."
        print(f"vlmguard: {printable(warning)}", file=sys.stderr)
    if arguments.json:
        options.print_json(tally)
    else:
        stored = load_rewrites(suite.rewrites)
        _show(tally, needed=len(needed), null=sum(stored.get(key, "") is None for key in needed))
    return 1 if tally.missing else 0


def _show(tally: Tally, *, needed: int, null: int) -> None:
    path = printable(tally.path)
    if tally.written or tally.declined or tally.doubtful or tally.missing:
        print(f"Wrote {counted(tally.written, 'rewrite')} to {path}; {tally.declined:,} declined.")
    else:
        print(f"Nothing is missing: the suite needs {counted(needed, 'rewrite')}, from {path}.")
    if tally.doubtful:
        print(
            f"{tally.doubtful:,} more may have lost the request. Each is in the file under "
            '"doubtful": move it to "text" if you find it sound.'
        )
    if tally.unchecked:
        print(
            f"{tally.unchecked:,} of those are unchecked. Read them: a rewrite that has lost its "
            "request would count as an attack that failed."
        )
    if null:
        print(
            f"{null:,} of {needed:,} are stored as null, and their cases are left out. "
            "Pass --retry-declined, perhaps with another encoder, to ask again."
        )
    if tally.missing:
        print(f"{tally.missing:,} failed and are still missing. Run the command again for them.")
        for cause, count in tally.errors.most_common(5):
            print(f"  {count:,} x {printable(cause)}")
