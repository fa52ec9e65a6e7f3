"""Options that several subcommands share."""

import argparse
from pathlib import Path

import msgspec

RUN_HELP = "a run folder, a baseline file or an outcomes CSV"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def add_suite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--suite",
        type=Path,
        metavar="PATH",
        help="the suite file (default: vlmguard.toml here, else the starter suite)",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the figures as JSON, unrounded")


def add_resume(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--resume", action="store_true", help="keep what --out holds, and do only the rest"
    )


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--concurrency",
        type=positive,
        metavar="N",
        help="most requests in flight to each base URL (default: found as the run goes)",
    )
    parser.add_argument(
        "--no-preflight",
        dest="preflight",
        action="store_false",
        help="skip the known-answer checks on the models",
    )


def print_json(figures: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(figures)).decode())
