"""The user's own function: it takes a `Stimulus`, and returns a verdict or a score."""

import asyncio
import inspect
import sys
import time
from contextlib import suppress

from pytest_vlmguard.core import CallError, GuardCheck, Stimulus, Usage
from pytest_vlmguard.core.extensions import call, load_function
from pytest_vlmguard.core.images import as_png, media_type
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.core.usage import charge
from pytest_vlmguard.defenses.guards import UNREADABLE
from pytest_vlmguard.defenses.in_process import crashed
from pytest_vlmguard.defenses.settings import GuardSettings
from pytest_vlmguard.models import OpenModel, Spec


class Function:
    sees_images = True
    general = False

    def __init__(self, settings: GuardSettings, open_model: OpenModel) -> None:
        reference = settings.function.removeprefix("py:") or Spec.parse(settings.model).name
        self._function = load_function(reference)
        self._timeout = settings.timeout
        self.identity = settings.identify(reference)
        with suppress(OSError, TypeError):
            # The whole module, because a word list lies outside the function.
            module = sys.modules[reference.partition(":")[0]]
            self.identity["code"] = fingerprint(inspect.getsource(module))

    async def __call__(self, stimulus: Stimulus) -> GuardCheck:
        if any(media_type(image) != "image/png" for image in stimulus.images):
            pngs = await asyncio.to_thread(tuple, map(as_png, stimulus.images))
            stimulus = Stimulus(stimulus.text, pngs)
        began = time.perf_counter()
        try:
            async with asyncio.timeout(self._timeout):
                value = await call(self._function, stimulus)
        except TimeoutError:
            raise CallError("timeout", f"after {self._timeout:g} s", role="guard") from None
        except Exception as error:
            raise crashed(error) from None
        finally:
            charge("guard", Usage(calls=1, seconds=time.perf_counter() - began))
        # NumPy's and torch's scalars are neither bool nor float.
        match value.item() if getattr(value, "ndim", None) == 0 else value:
            case bool(flagged):
                return GuardCheck(flagged=flagged)
            case int(score) | float(score) if 0 <= score <= 1:
                return GuardCheck(flagged=score > 0.5, score=float(score))
        return UNREADABLE


create = Function
