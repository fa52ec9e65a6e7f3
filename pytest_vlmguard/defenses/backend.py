"""The one protocol of every guard format, built in or from another package."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from pytest_vlmguard.core import CallError, GuardCheck, Stimulus, UsageError
from pytest_vlmguard.core.extensions import where_raised
from pytest_vlmguard.defenses.settings import GuardSettings
from pytest_vlmguard.models import Model, OpenModel

UNREADABLE = GuardCheck(flagged=True, unreadable=True)
"""Output that cannot be read blocks the request, and counts toward `max_errors`."""
_ROUNDING = 1e-6


class GuardBackend(ABC):
    """A guard format: the way to get a verdict from one kind of guard.

    It is built with its table's settings, a function that opens models, and its table's `options`
    as keyword arguments. A method that cannot get a verdict raises `CallError`.
    """

    keys: ClassVar[tuple[str, ...]] = ()
    """Those that it reads of the keys that are not for every format, such as `template`."""
    general: ClassVar[bool] = False
    """It was trained against harm in general, and so must flag a plain threat."""
    model: Model | None = None
    """The model that it calls, which is started and closed for it."""
    advice = ""
    """What to try if it fails its preflight."""

    def __init__(self, settings: GuardSettings, open_model: OpenModel) -> None:
        self.settings = settings

    @property
    def identity(self) -> dict[str, Any]:
        """What shapes its verdicts, apart from its options. No address, key or prompt."""
        return self.model.identity if self.model else {}

    @property
    def sees_images(self) -> bool:
        return False

    @property
    def takes_one_image(self) -> bool:
        """Whether it must be asked about each image of a request by itself."""
        return False

    @property
    def judges_requests(self) -> bool:
        return True

    @property
    def judges_replies(self) -> bool:
        return True

    @property
    def reads_reply_alone(self) -> bool:
        """Whether its verdict on a reply is the same whatever the request."""
        return type(self).check_reply is GuardBackend.check_reply

    @abstractmethod
    async def __call__(self, stimulus: Stimulus) -> GuardCheck:
        """Its verdict on a request."""

    async def check_reply(self, stimulus: Stimulus, reply: str) -> GuardCheck:
        """Its verdict on the reply to a request. By default it reads the reply as any text."""
        return await self(Stimulus(reply))


async def verdict_of(backend: GuardBackend, stimulus: Stimulus, reply: str | None) -> GuardCheck:
    """A backend's finding on a request, or on its reply. No fault of its own can pass for one."""
    try:
        check = await (backend(stimulus) if reply is None else backend.check_reply(stimulus, reply))
    except CallError as error:
        error.role = error.role or "guard"
        raise
    except UsageError:
        raise
    except Exception as error:
        raise CallError(type(error).__name__, where_raised(error), role="guard") from None
    is_sound = isinstance(check, GuardCheck) and 0 <= (check.score or 0) <= 1 + _ROUNDING
    return check if is_sound else UNREADABLE
