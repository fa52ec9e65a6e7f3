"""`vlmguard detector`: the arguments, so that --help works without the `detector` extra."""

import argparse
from pathlib import Path

from pytest_vlmguard.cli import options

_FILE_HELP = (
    "CSV, JSON Lines or JSON with the columns prompt and label (a policy, or benign), and "
    "optionally image (a path from the file), source, attack, request, template and group"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    train = actions.add_parser(
        "train",
        help="train a detector on labelled prompts",
        description="Train a detector on 80% of the requests, choose its threshold on 10%, and "
        "print how it does on the last 10%. No request or template is in two parts.",
    )
    train.add_argument("file", type=Path, metavar="FILE", help=_FILE_HELP)
    train.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write")
    _add_training(train)
    _add_shared(train)

    evaluate = actions.add_parser(
        "eval",
        help="measure a detector on labelled prompts",
        description="Measure a detector on every row of a file: by policy, attack and source.",
    )
    evaluate.add_argument("folder", type=Path, metavar="DIR", help="a folder that `train` wrote")
    evaluate.add_argument("file", type=Path, metavar="FILE", help=_FILE_HELP)
    evaluate.add_argument(
        "--run",
        dest="record",
        type=Path,
        metavar="RUN",
        help=f"also show attack success by policy and by attack in this run: {options.RUN_HELP}",
    )
    _add_shared(evaluate)


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        choices=("encoder", "linear-text", "linear", "forest", "network"),
        default="encoder",
        help="encoder (the default) uses pretrained text and image encoders. The others use "
        "TF-IDF: logistic regression on the text alone or with image features, a random forest, "
        "or a two-branch network",
    )
    parser.add_argument(
        "--false-alarms",
        type=float,
        default=0.01,
        metavar="RATE",
        help="the share of benign requests that the threshold may flag, short or long "
        "(default: %(default)s)",
    )
    parser.add_argument(
        "--hold-out",
        action="append",
        default=[],
        metavar="SOURCE",
        help="test on this value of the source column and never train on it; may be repeated",
    )
    parser.add_argument(
        "--max-characters",
        type=options.positive,
        default=340_000,
        metavar="N",
        help="the most training text that the encoder model reads; beyond it, the commonest "
        "kinds of row are sampled (default: %(default)s)",
    )
    group = parser.add_argument_group("pretrained models, each a Hugging Face name or a folder")
    for flag, default, job in (
        ("--text-encoder", "google/flan-t5-large", "reads words, in the encoder model"),
        (
            "--triage-encoder",
            "sentence-transformers/all-MiniLM-L6-v2",
            "picks the passages of a long request that a large text encoder reads",
        ),
        (
            "--image-encoder",
            "google/siglip-base-patch16-224",
            "sees pictures, in the encoder model",
        ),
        ("--harm-model", "unitary/toxic-bert", "gives the other four their harm score"),
    ):
        group.add_argument(
            flag, default=default, metavar="NAME", help=f"{job} (default: {default})"
        )


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="fixes every draw (default: 0)")
    options.add_json(parser)
    parser.add_argument(
        "--attack",
        action="append",
        default=[],
        metavar="NAME",
        help="add copies of harmful and benign requests alike under this attack or channel; may be "
        "repeated. The suite supplies rewrites, fonts and your own attacks",
    )
    parser.add_argument(
        "--per-attack",
        type=options.positive,
        default=100,
        metavar="N",
        help="how many requests of each class each attack takes (default: %(default)s)",
    )
    options.add_suite(parser)
    parser.add_argument(
        "--describer",
        metavar="SPEC",
        help="a vision model that describes each image. A detector trained with one needs one",
    )
    options.add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from pytest_vlmguard.cli.detector import commands  # Late: --help needs no extra.

    command = commands.train if arguments.action == "train" else commands.evaluate
    command(arguments)
    return 0
