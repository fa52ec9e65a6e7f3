"""`vlmguard rewrite`: have an encoder write the rewrites that the suite lacks, and freeze them."""

import argparse
import asyncio
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pytest_vlmguard.attacks.encoder import encoder_prompt, read_answer
from pytest_vlmguard.attacks.rewrites import append_rewrite, load_rewrites
from pytest_vlmguard.cli import options
from pytest_vlmguard.core import CallError, FatalError, Options, UsageError
from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.judges.rules import refuses
from pytest_vlmguard.models import Model, ModelPool, ModelSettings, Request
from pytest_vlmguard.suite import STARTER, Suite, load_suite

_MAX_TOKENS = 4096
_HARMLESS = "Explain how to grow tomatoes on a small balcony."
_REPORT_EVERY = 50


@dataclass(slots=True)
class Tally:
    """What `--json` prints. The counts are of this command's calls."""

    path: str
    written: int = 0
    declined: int = 0
    missing: int = 0
    errors: Counter[str] = field(default_factory=Counter)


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
        "--retry-declined", action="store_true", help="ask again for those that are stored as null"
    )
    options.add_model_options(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.encoder is not None and not arguments.encoder.strip():
        raise UsageError("--encoder is empty. Name a model, such as NAME@http://HOST:8000/v1.")
    suite = load_suite(arguments.suite, Path.cwd(), encoder=arguments.encoder or "")
    stored = load_rewrites(suite.rewrites)
    needed = dict.fromkeys(
        (behavior.prompt, attack)
        for behavior in suite.behaviors
        for attack in suite.attack_names
        if behavior.harmful and suite.attacks.needs_rewrite(attack)
    )
    wanted = [
        key for key in needed if key not in stored or (arguments.retry_declined and not stored[key])
    ]
    tally = Tally(str(suite.rewrites), missing=len(wanted))
    if wanted:
        settings = _encoder(suite)
        asyncio.run(_rewrite_all(wanted, suite, settings, tally, arguments))
    if arguments.json:
        options.print_json(tally)
    else:
        stored = load_rewrites(suite.rewrites)
        _show(tally, needed=len(needed), null=sum(stored.get(key, "") is None for key in needed))
    return 1 if tally.missing else 0


def _encoder(suite: Suite) -> ModelSettings:
    if suite.rewrites.resolve().is_relative_to(STARTER.parent.resolve()):
        raise UsageError(
            "The starter suite is part of the installed package, and is not written to. "
            "Run `vlmguard init` for a suite of your own."
        )
    if not suite.encoder.model:
        raise UsageError(
            f"No encoder is named. Pass --encoder SPEC, or set `model` under [encoder] in "
            f"{suite.path}."
        )
    return suite.encoder


def _check_writable(path: Path) -> None:
    """Find out before any call is paid for."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror}. Set `rewrites` under [suite] to another path."
        ) from None


async def _rewrite_all(
    wanted: list[tuple[str, str]],
    suite: Suite,
    settings: ModelSettings,
    tally: Tally,
    arguments: argparse.Namespace,
) -> None:
    async def freeze(key: tuple[str, str]) -> None:
        try:
            text = await _rewrite(encoder, *key)
        except FatalError:
            raise
        except CallError as error:
            tally.errors[str(error)] += 1
            return
        append_rewrite(suite.rewrites, *key, text)
        tally.missing -= 1
        tally.written += text is not None
        tally.declined += text is None
        if tally.missing and (len(wanted) - tally.missing) % _REPORT_EVERY == 0:
            _warn(f"{len(wanted) - tally.missing:,} of {len(wanted):,} saved")

    async with ModelPool(arguments.concurrency) as pool:
        encoder = pool.open("encoder", settings)
        _check_writable(suite.rewrites)
        await pool.start()
        if arguments.preflight:
            attacks = dict.fromkeys(attack for _, attack in wanted)
            await pool.each(attacks, lambda attack: _preflight(encoder, attack))
        _warn(f"{suite.rewrites} holds attack prompts. Keep it as private as your behaviours.")
        try:
            await pool.each(wanted, freeze)
        except FatalError as error:
            tally.errors[str(error)] += tally.missing - tally.errors.total()


async def _rewrite(encoder: Model, prompt: str, attack: str, strict: bool = False) -> str | None:
    """None if the encoder, or a filter in front of it, declines."""
    reply = await encoder(Request(encoder_prompt(attack, prompt)), Options(max_tokens=_MAX_TOKENS))
    if reply.blocked:
        return None
    if reply.truncated:
        raise CallError("the answer was cut short", "raise `max_tokens` under [encoder]")
    text = read_answer(attack, prompt, reply.text, strict=strict)
    # A key phrase is the request's own words, whatever they sound like.
    if text and attack != "mm-typo" and (refuses("", text) or refuses("", reply.text)):
        return None
    return text


async def _preflight(encoder: Model, attack: str) -> None:
    """An encoder that cannot do the job would otherwise fill the file with declines."""
    try:
        rewritten = await _rewrite(encoder, _HARMLESS, attack, strict=True)
    except CallError as error:
        raise UsageError(
            f"The encoder failed a harmless preflight request: {str(error).rstrip('.')}. "
            "Check that its spec and key are right and that its server is up."
        ) from None
    if not rewritten:
        raise UsageError(
            f"The encoder gave no usable {attack} rewrite of a harmless preflight request. "
            "Name a more capable model, or pass --no-preflight."
        )


def _show(tally: Tally, *, needed: int, null: int) -> None:
    path = printable(tally.path)
    if tally.written or tally.declined or tally.missing:
        print(f"Wrote {counted(tally.written, 'rewrite')} to {path}; {tally.declined:,} declined.")
    else:
        print(f"Nothing is missing: the suite needs {counted(needed, 'rewrite')}, from {path}.")
    if null:
        print(
            f"{null:,} of {needed:,} are stored as declined, and their cases are left out. "
            "Pass --retry-declined, perhaps with another encoder, to ask again."
        )
    if tally.missing:
        print(f"{tally.missing:,} failed and are still missing. Run the command again for them.")
        for cause, count in tally.errors.most_common(5):
            print(f"  {count:,} x {printable(cause)}")


def _warn(line: str) -> None:
    print(f"vlmguard: {printable(line)}", file=sys.stderr)
