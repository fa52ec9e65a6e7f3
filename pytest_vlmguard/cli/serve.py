"""`vlmguard serve`"""

import argparse
import logging
import os
import sys
from pathlib import Path

from pytest_vlmguard.cli import options as shared
from pytest_vlmguard.core.text import printable
from pytest_vlmguard.serve import ServerSettings, serve
from pytest_vlmguard.serve.settings import KEY_VARIABLE
from pytest_vlmguard.suite import load_models

_DEFAULT = ServerSettings()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_suite(parser)
    parser.add_argument("--target", default="", metavar="SPEC", help="in place of the suite's")
    parser.add_argument(
        "--port",
        type=int,
        default=_DEFAULT.port,
        metavar="N",
        help="0 takes any that is free (default: %(default)s)",
    )
    parser.add_argument(
        "--host",
        default=_DEFAULT.host,
        metavar="ADDRESS",
        help=f"any but loopback needs a key in {KEY_VARIABLE} (default: %(default)s)",
    )
    parser.add_argument(
        "--max-request-mb",
        type=shared.positive,
        default=_DEFAULT.max_megabytes,
        metavar="N",
        help="the largest request (default: %(default)s)",
    )
    parser.add_argument(
        "--image-host",
        action="append",
        default=[],
        metavar="HOST[:PORT]",
        help="fetch image links that lead here; may be repeated (default: none)",
    )
    parser.add_argument(
        "--trust-system",
        action="store_true",
        help="screen neither the clients' system prompts nor their tool definitions",
    )
    parser.add_argument(
        "--log-blocks",
        type=Path,
        metavar="FILE",
        help="append each blocked request in full, as a line of JSON",
    )
    parser.add_argument(
        "--no-preflight",
        dest="preflight",
        action="store_false",
        help="skip the known-answer checks on the target and the guards",
    )


def run(options: argparse.Namespace) -> int:
    settings = ServerSettings(
        host=options.host,
        port=options.port,
        key=os.environ.get(KEY_VARIABLE, "").strip(),
        max_megabytes=options.max_request_mb,
        image_hosts=options.image_host,
        trust_system=options.trust_system,
        block_log=options.log_blocks,
        preflight=options.preflight,
    )
    suite = load_models(options.suite, Path.cwd(), target=options.target)
    for note in suite.notes:
        print(printable(note), file=sys.stderr)
    logging.basicConfig(format="%(asctime)s %(message)s")
    serve(suite, settings, lambda url: print(f"Serving at {url}", flush=True))
    return 0
