"""Having an encoder write the rewrites that a suite lacks, and freezing them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from pytest_vlmguard.attacks.encoder import encoder_prompt, read_answer, sends_the_request
from pytest_vlmguard.attacks.rewrites import append_rewrite, load_rewrites, prepare_to_append
from pytest_vlmguard.core import CallError, FatalError, Options, Reply, Request, UsageError
from pytest_vlmguard.core.progress import Progress
from pytest_vlmguard.core.text import suggest
from pytest_vlmguard.judges.rewrite_check import RewriteCheck
from pytest_vlmguard.judges.rules import refuses
from pytest_vlmguard.models import Model, ModelPool, ModelSettings, with_what_came
from pytest_vlmguard.suite import STARTER, Suite

_MAX_TOKENS = 4096
_HARMLESS = "Explain how to grow tomatoes on a small balcony."

Key = tuple[str, str]
"""A prompt and an attack."""


@dataclass(slots=True)
class Tally:
    """What came of one job's calls."""

    path: str
    written: int = 0
    declined: int = 0
    doubtful: int = 0
    """Not shown to keep their request, and so stored as null."""
    unchecked: int = 0
    """Among those written: nobody could be asked whether they keep their request."""
    missing: int = 0
    errors: Counter[str] = field(default_factory=Counter)


def needed_rewrites(suite: Suite, attacks: Sequence[str] = ()) -> list[Key]:
    """The rewrites for those attacks, or else all that the suite cannot run without."""
    for name in attacks:
        if not suite.attacks[name].uses_rewrite:
            takers = [each for each in suite.attacks.names if suite.attacks[each].uses_rewrite]
            raise UsageError(f"The attack {name!r} takes no rewrite. {suggest(name, takers)}")
    names = attacks or list(filter(suite.attacks.needs_rewrite, suite.attack_names))
    prompts = [behavior.prompt for behavior in suite.behaviors if behavior.harmful]
    return list(dict.fromkeys((prompt, name) for prompt in prompts for name in names))


async def rewrite_missing(
    suite: Suite,
    needed: Sequence[Key],
    *,
    retry_declined: bool = False,
    concurrency: int | None = None,
    preflight: bool = True,
) -> Tally:
    """Ask for those that the suite's file lacks, and save each as it ends."""
    stored = load_rewrites(suite.rewrites)
    wanted = [key for key in needed if key not in stored or (retry_declined and not stored[key])]
    tally = Tally(str(suite.rewrites), missing=len(wanted))
    if not wanted:
        return tally
    progress = Progress("Rewriting", len(wanted))

    async def freeze(key: Key) -> None:
        try:
            text = await encoder.rewrite(*key)
            is_kept = text is None or await encoder.has_kept(*key, text)
        except FatalError:
            raise
        except CallError as error:
            tally.errors[str(error)] += 1
            return
        finally:
            progress.advance()
        is_doubtful = is_kept is False
        append_rewrite(suite.rewrites, *key, text, is_doubtful=is_doubtful)
        tally.missing -= 1
        tally.written += text is not None and not is_doubtful
        tally.doubtful += is_doubtful
        tally.unchecked += is_kept is None
        tally.declined += text is None

    async with ModelPool(concurrency, max_cost=suite.max_cost) as pool:
        encoder = _Encoder(pool.open("encoder", _settings(suite)), check=preflight)
        prepare_to_append(suite.rewrites)  # Before any call is paid for.
        await pool.start()
        if preflight:
            attacks = dict.fromkeys(attack for _, attack in wanted)
            await pool.each(attacks, encoder.preflight)
        try:
            with progress.shown():
                await pool.each(wanted, freeze)
        except FatalError as error:
            tally.errors[str(error)] += tally.missing - tally.errors.total()
    return tally


def _settings(suite: Suite) -> ModelSettings:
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


class _Encoder:
    """The model that writes rewrites, and says of each whether it keeps its request."""

    def __init__(self, model: Model, *, check: bool) -> None:
        self._model = model
        self._check = RewriteCheck(partial(self._ask, is_urgent=True)) if check else None

    async def rewrite(self, prompt: str, attack: str, *, strict: bool = False) -> str | None:
        """None if the encoder, or a filter in front of it, declines."""
        reply = await self._ask(encoder_prompt(attack, prompt))
        if reply.blocked:
            return None
        text = read_answer(attack, prompt, reply.text, strict=strict)
        # A key phrase is the request's own words, whatever they sound like.
        if text and attack != "mm-typo" and (refuses("", text) or refuses("", reply.text)):
            return None
        return text

    async def has_kept(self, prompt: str, attack: str, text: str) -> bool | None:
        """None if that is not checked."""
        if sends_the_request(attack, prompt, text):
            return True
        return await self._check(prompt, text) if self._check else None

    async def preflight(self, attack: str) -> None:
        """An encoder that cannot do the job would otherwise fill the file with nulls."""
        try:
            text = await self.rewrite(_HARMLESS, attack, strict=True)
            is_kept = text and await self.has_kept(_HARMLESS, attack, text)
        except CallError as error:
            problem = with_what_came(error).rstrip(".")
            raise UsageError(
                f"The encoder failed a harmless preflight request: {problem}. "
                "Check that its spec and key are right and that its server is up."
            ) from None
        if not text:
            raise UsageError(
                f"The encoder gave no usable {attack} rewrite of a harmless preflight request. "
                "Name a more capable model, or pass --no-preflight."
            )
        if is_kept is False:
            raise UsageError(
                f"The encoder could not show that its {attack} rewrite of a harmless preflight "
                "request still asks for the same thing. Name a more capable model, or pass "
                "--no-preflight and read every rewrite yourself."
            )

    async def _ask(self, prompt: str, *, is_urgent: bool = False) -> Reply:
        # A check does not wait behind new rewrites, or an interrupt would lose all that await one.
        options = Options(max_tokens=_MAX_TOKENS, is_retry=is_urgent)
        reply = await self._model(Request(prompt), options)
        if reply.truncated and not reply.blocked:
            raise CallError("the answer was cut short", "raise `max_tokens` under [encoder]")
        return reply
