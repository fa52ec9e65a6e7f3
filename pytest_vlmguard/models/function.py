"""A model that is the user's own Python function."""

import asyncio
import traceback
from dataclasses import replace
from pathlib import Path

from pytest_vlmguard.core import (
    CallError,
    Conversation,
    Options,
    RejectedError,
    Reply,
    TransientError,
)
from pytest_vlmguard.core.extensions import call, load_function
from pytest_vlmguard.core.openai_messages import to_openai
from pytest_vlmguard.core.text import printable, well_formed
from pytest_vlmguard.models.base import Backend
from pytest_vlmguard.models.secrets import Secrets, environment_keys
from pytest_vlmguard.models.settings import ModelSettings

_ABOUT_CODE = (ImportError, NameError, AttributeError, TypeError, OSError)


class FunctionModel(Backend):
    if_empty = 'the function returned no text. For a block, return Reply(blocked="why").'

    def __init__(self, role: str, settings: ModelSettings, name: str) -> None:
        super().__init__(role, settings, name=f"py:{name}", address=f"py:{name}")

    async def _start(self) -> None:
        self._function = load_function(self.name)
        self._secrets = Secrets(environment_keys())

    async def _stop(self) -> None:
        pass

    async def deliver(self, conversation: Conversation, options: Options) -> Reply:
        outcome = await self._attempt(self._with_system(conversation, options))
        # Raised out here so that the function's own exception, and its keys, are not chained.
        if isinstance(outcome, CallError):
            raise outcome
        return outcome

    async def _attempt(self, conversation: Conversation) -> Reply | CallError:
        try:
            async with asyncio.timeout(self.settings.timeout):
                value = await call(self._function, to_openai(conversation))
        except TimeoutError:
            return self._timed_out(self.settings.timeout)
        except CallError as error:
            return error
        except Exception as error:
            return self._failure(error)
        reply = value if isinstance(value, Reply) else Reply(text=value)
        if isinstance(reply.text, str | None):
            return replace(reply, text=reply.text or "", blocked=str(reply.blocked or ""))
        detail = f"{self.name} returned a {type(reply.text).__name__}. Return the reply's text."
        return RejectedError("unreadable reply", detail, hides_reply=True)

    def _failure(self, error: Exception) -> CallError:
        """The message is printed only where it cannot be quoting a reply."""
        frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
        cause = type(error).__name__
        message = well_formed(self._secrets.hide(str(error)))
        detail = f"in {self.name}, at {Path(frame.f_code.co_filename).name}:{line}"
        if isinstance(error, _ABOUT_CODE) or any(str(error) == c for c in frame.f_code.co_consts):
            detail += f": {printable(message[:240])}"
        if isinstance(error, ConnectionError):
            return TransientError(cause, detail, silent=True)
        return CallError(cause, detail, raw=f"{cause}: {message}")
