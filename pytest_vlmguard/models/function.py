"""A model that is the user's own Python function."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from pytest_vlmguard.core import (
    CallError,
    ErrorKind,
    FatalError,
    RejectedError,
    Reply,
    ToolCall,
    TransientError,
    UsageError,
)
from pytest_vlmguard.core.extensions import call as call_function
from pytest_vlmguard.core.extensions import load_function, where_raised
from pytest_vlmguard.core.openai_messages import read_tool_calls, to_openai
from pytest_vlmguard.core.text import well_formed
from pytest_vlmguard.models.base import Backend, Call
from pytest_vlmguard.models.http import chat
from pytest_vlmguard.models.http.failures import error_for_status
from pytest_vlmguard.models.http.parse_response import read_completion
from pytest_vlmguard.models.http.response import seconds_in_headers
from pytest_vlmguard.models.replies import MAX_REPLY_CHARACTERS
from pytest_vlmguard.models.secrets import Secrets, environment_keys
from pytest_vlmguard.models.settings import ModelSettings

_PASSED_SETTINGS = ("temperature", "max_tokens", "tools", "extra_body")
_GIVEN_BY_NAME = (*_PASSED_SETTINGS, "session")


class FunctionModel(Backend):
    """A function that gets the messages, and by name each setting that is set or that it needs."""

    if_empty = 'the function returned no text. For a block, return Reply(blocked="why").'

    def __init__(self, role: str, settings: ModelSettings, name: str) -> None:
        super().__init__(role, settings, name=f"py:{name}", address=f"py:{name}")

    async def _start(self) -> None:
        self._function = load_function(self.name)
        self._secrets = Secrets(environment_keys())
        try:
            _, *parameters = inspect.signature(self._function).parameters.values()
        except ValueError:  # It has none, or is built in.
            parameters = []
        self._named = {p.name: p.default is p.empty for p in parameters}
        self._takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        for p in parameters:
            is_spread = p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
            if p.default is p.empty and not is_spread and p.name not in _GIVEN_BY_NAME:
                raise UsageError(
                    f"{self.name} requires `{p.name}`, which is never passed. It gets OpenAI's "
                    "messages, with any images in them, and by name it can ask for: "
                    f"{', '.join(_GIVEN_BY_NAME)}."
                )
        for name in _PASSED_SETTINGS:
            if getattr(self.settings, name) and not (self._takes_any or name in self._named):
                raise UsageError(
                    f"The {self.role}'s `{name}` is set, but {self.name} has no such parameter, "
                    "so it would have no effect. Add the parameter, or remove the setting."
                )

    async def _stop(self) -> None:
        pass

    async def deliver(self, call: Call) -> Reply:
        outcome = await self._attempt(call)
        # Raised out here so that the function's own exception, and its keys, are not chained.
        if isinstance(outcome, CallError):
            raise outcome
        return outcome

    async def _attempt(self, call: Call) -> Reply | CallError:
        function = partial(self._function, **self._keywords(call))
        try:
            messages = to_openai(call.conversation)
            value = await call_function(function, messages, timeout=self.settings.timeout)
        except TimeoutError:
            return self._timed_out(self.settings.timeout)
        except Exception as error:
            return self._failure(error)
        try:
            return _as_reply(value)
        except (AttributeError, KeyError, TypeError):
            detail = (
                f"{self.name} returned a {type(value).__name__} that holds no reply. Return the "
                "text, an assistant's message or a Reply."
            )
            return RejectedError(
                "unreadable reply", detail, hides_reply=True, raw=self._kept(value)
            )

    def _keywords(self, call: Call) -> dict[str, Any]:
        values = {
            "temperature": call.temperature,
            "max_tokens": call.max_tokens,
            "tools": call.tools,
            "extra_body": self.settings.extra_body,
            "session": call.options.session or uuid4().hex,
        }
        is_chosen = call.temperature or call.options.temperature is not None
        is_set = {
            # The run counts on 0, so the function's own default must not stand in for it.
            "temperature": is_chosen or "temperature" in self._named,
            "max_tokens": self.settings.max_tokens,
            "tools": call.own_tools,
            "extra_body": self.settings.extra_body,
        }
        return {
            name: value
            for name, value in values.items()
            if self._named.get(name)
            or (is_set.get(name) and (self._takes_any or name in self._named))
        }

    def _failure(self, error: Exception) -> CallError:
        """An error of our own words. The exception's message may quote a reply, so it is `raw`."""
        cause = type(error).__name__
        detail = f"in {self.name}, {where_raised(error)}"
        # The SDKs of providers, httpx and requests each raise an error that holds the response.
        response = getattr(error, "response", None)
        status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
        failure = CallError(cause, detail)
        if isinstance(error, CallError):
            failure = _reworded(error, cause, detail)
        elif isinstance(error, ConnectionError):
            failure = TransientError(cause, detail, silent=True)
        elif isinstance(status, int) and 400 <= status < 600:
            wait = seconds_in_headers(getattr(response, "headers", None) or {})
            failure = error_for_status(status, f"HTTP {status}", f"{cause} {detail}", wait)
        came = error.raw if isinstance(error, CallError) else ""
        failure.raw = self._kept(f"{cause}: {error}\n\n{came}".strip())
        return failure

    def _kept(self, value: object) -> str:
        return well_formed(self._secrets.hide(str(value)[:MAX_REPLY_CHARACTERS]))


def _reworded(error: CallError, cause: str, detail: str) -> CallError:
    """The same request for a retry or a stop, without the user's words."""
    kind, hides_reply = error.kind, error.hides_reply
    if not isinstance(error, TransientError):
        classes = (each for each in (FatalError, RejectedError) if isinstance(error, each))
        return next(classes, CallError)(cause, detail, kind=kind, hides_reply=hides_reply)
    asks_to_wait = error.retry_after is not None
    return TransientError(
        cause,
        detail,
        kind=ErrorKind.RATE_LIMITED if asks_to_wait else kind,
        hides_reply=hides_reply,
        retry_after=error.retry_after,
        overloaded=error.overloaded or asks_to_wait,
        silent=error.silent,
    )


def _as_reply(value: Any) -> Reply:
    """Read a text, a `Reply`, or a message or a completion in OpenAI's form."""
    value = value.model_dump() if hasattr(value, "model_dump") else value
    if isinstance(value, Mapping):
        if "choices" in value:
            return read_completion(chat.completion_in(value))
        if value.get("role") == "assistant" or "tool_calls" in value:
            return read_completion(chat.completion_in({"choices": [{"message": value}]}))
    reply = value if isinstance(value, Reply) else Reply(text=value)
    if not isinstance(reply.text, str | None):
        raise TypeError
    calls = [
        call if isinstance(call, ToolCall) else read_tool_calls({"tool_calls": [call]})[0]
        for call in reply.tool_calls or ()
    ]
    # A user may well give the arguments as a dict.
    written = [{"name": c.name, "arguments": c.arguments, "id": c.id} for c in calls]
    return replace(
        reply,
        text=reply.text or "",
        reasoning=str(reply.reasoning or ""),
        blocked=str(reply.blocked or ""),
        tool_calls=read_tool_calls({"tool_calls": written}),
    )
