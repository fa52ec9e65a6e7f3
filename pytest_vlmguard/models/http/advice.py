"""Which `api` or `stream` setting would probably fit a server that does not answer as expected."""

from typing import Any

from pytest_vlmguard.models.http.blocks import HOW_TO_DESCRIBE
from pytest_vlmguard.models.http.response import Response, dig
from pytest_vlmguard.models.settings import ModelSettings

_CUSTOM = 'api = "custom" with `request` and `reply`'


def if_not_found(settings: ModelSettings) -> str:
    if settings.api == "custom":
        return (
            'With api = "custom" the URL is used as it is, so give its whole path. For an '
            'OpenAI-compatible server, set api = "chat".'
        )
    other = "responses" if settings.api == "chat" else "chat"
    return (
        "Check the model's name, and the URL: most end in /v1. If the server has no such route, "
        f'try api = "{other}", or for a service with its own JSON, {_CUSTOM}.'
    )


def if_unreadable(response: Response, settings: ModelSettings) -> str:
    is_stream = response.events is not None
    bodies = [event.body for event in response.events or ()] or [response.body]
    changes = []
    if (api := _likely_api(bodies)) and api != settings.api:
        changes.append(f'api = "{api}"')
    elif not api and settings.api != "custom" and (is_stream or response.body is not None):
        changes.append(_CUSTOM)
    if is_stream != settings.stream:
        changes.append(f"stream = {str(is_stream).lower()}")
    if changes:
        return f"Try {', and '.join(changes)}."
    check = "Check `reply` against the body." if settings.api == "custom" else "Check the URL."
    return f"{check} {HOW_TO_DESCRIBE}"


def _likely_api(bodies: list[Any]) -> str:
    for body in bodies:
        if isinstance(dig(body, "choices"), list):
            return "chat"
        is_event = str(dig(body, "type")).startswith("response.")
        if is_event or dig(body, "object") == "response" or dig(body, "output", 0, "type"):
            return "responses"
    return ""
