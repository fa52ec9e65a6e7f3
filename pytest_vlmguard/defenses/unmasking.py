"""The `unmask` step: what plain code finds hidden in a text or an image."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pytest_vlmguard.core import CallError, ErrorKind, RejectedError, Stimulus, Usage, UsageError
from pytest_vlmguard.core.extensions import where_raised
from pytest_vlmguard.core.usage import charge

# Apart, so that a text never waits behind the OCR of other requests' images.
_text_workers = ThreadPoolExecutor(4, "vlmguard-unmask")
_image_workers = ThreadPoolExecutor(2, "vlmguard-ocr")


@dataclass(frozen=True, slots=True)
class Unmasked:
    """What was hidden, which is usually nothing."""

    text: str = ""
    over_limit: str = ""
    """Why the work was given up, if it was. What could not be read is blocked."""


Unmask = Callable[[Stimulus], Awaitable[Unmasked]]


async def unmask(stimulus: Stimulus) -> Unmasked:
    """Undo the disguises off the event loop. Raises `CallError` if an image cannot be read."""
    workers = _image_workers if stimulus.images else _text_workers
    try:
        found, seconds = await asyncio.wrap_future(workers.submit(_timed, stimulus))
    except CallError as error:
        error.role = "unmask"
        raise
    except UsageError as error:  # A damaged file, or no `ocr` extra.
        kind = ErrorKind.NO_IMAGES
        raise RejectedError("image not read", str(error), kind=kind, role="unmask") from None
    except Exception as error:
        raise CallError(type(error).__name__, where_raised(error), role="unmask") from None
    charge("unmask", Usage(seconds=seconds))
    return found


def has_ocr() -> bool:
    """Whether the `ocr` extra is installed, without which `unmask` passes no image."""
    from pytest_vlmguard import decoding

    return decoding.has_ocr()


def _timed(stimulus: Stimulus) -> tuple[Unmasked, float]:
    from pytest_vlmguard import decoding  # Late: most runs never need it.

    began = time.perf_counter()
    try:
        found = Unmasked(decoding.unmask(stimulus.text, stimulus.images))
    except decoding.UnmaskLimitError as error:
        found = Unmasked(over_limit=str(error))
    return found, time.perf_counter() - began
