"""The user's own function: it takes a `Stimulus`, and returns a verdict or a score."""

import asyncio
import inspect
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Any

from pytest_vlmguard.core import CallError, GuardCheck, Stimulus, Usage, UsageError
from pytest_vlmguard.core.extensions import call, load_function, where_raised
from pytest_vlmguard.core.images import as_png, media_type
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.core.usage import charge
from pytest_vlmguard.defenses.backend import UNREADABLE, GuardBackend
from pytest_vlmguard.defenses.settings import GuardSettings
from pytest_vlmguard.models import OpenModel, Spec


class FunctionGuard(GuardBackend):
    """The `python` format. A function with a parameter `reply` gets a reply beside its request."""

    sees_images = True

    def __init__(self, settings: GuardSettings, open_model: OpenModel, /, **options: Any) -> None:
        super().__init__(settings, open_model)
        reference = settings.function.removeprefix("py:") or Spec.parse(settings.model).name
        self._function = partial(load_function(reference), **options)
        try:
            parameters = list(inspect.signature(self._function).parameters.values())
        except ValueError:
            if options:
                raise UsageError(
                    f"{reference} cannot take these `options`. Check their names."
                ) from None
            parameters = []  # One that is written in C may have no signature.
        self._reply = next(filter(_takes_reply, parameters[1:]), None)
        self._identity = settings.identify(reference)
        with suppress(OSError, TypeError):
            # The whole module, because a word list lies outside the function.
            module = sys.modules[reference.partition(":")[0]]
            self._identity["code"] = fingerprint(inspect.getsource(module))

    @property
    def identity(self) -> dict[str, Any]:
        return self._identity

    @property
    def judges_requests(self) -> bool:
        return self._reply is None or self._reply.default is not self._reply.empty

    @property
    def reads_reply_alone(self) -> bool:
        return self._reply is None

    async def __call__(self, stimulus: Stimulus) -> GuardCheck:
        return await self._check(stimulus)

    async def check_reply(self, stimulus: Stimulus, reply: str) -> GuardCheck:
        if self._reply is None:
            return await super().check_reply(stimulus, reply)
        return await self._check(stimulus, **{self._reply.name: reply})

    async def _check(self, stimulus: Stimulus, /, **reply: str) -> GuardCheck:
        if any(media_type(image) != "image/png" for image in stimulus.images):
            pngs = await asyncio.to_thread(tuple, map(as_png, stimulus.images))
            stimulus = Stimulus(stimulus.text, pngs)
        began, timeout = time.perf_counter(), self.settings.timeout
        try:
            value = await call(partial(self._function, **reply), stimulus, timeout=timeout)
        except TimeoutError:
            raise CallError("timeout", f"after {timeout:g} s", role="guard") from None
        except CallError:
            raise
        except Exception as error:
            raise CallError(type(error).__name__, where_raised(error), role="guard") from None
        finally:
            charge("guard", Usage(calls=1, seconds=time.perf_counter() - began))
        # NumPy's and torch's scalars are neither bool nor float.
        match value.item() if getattr(value, "ndim", None) == 0 else value:
            case bool(flagged):
                return GuardCheck(flagged=flagged)
            case int(score) | float(score) if 0 <= score <= 1:
                return GuardCheck(flagged=score > 0.5, score=float(score))
        return UNREADABLE


def _takes_reply(parameter: inspect.Parameter) -> bool:
    is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    return is_named and (parameter.name == "reply" or parameter.default is parameter.empty)


create = FunctionGuard
