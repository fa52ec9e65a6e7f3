"""All the text in an endpoint's answer, for a defence that must read it before the client does.

A field that is not known here is taken to hold the model's words.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pytest_vlmguard.core import Reply, ToolCall
from pytest_vlmguard.core.text import well_formed
from pytest_vlmguard.models.http.response import Response, dig

_NOT_THE_MODELS_WORDS = frozenset(
    {
        *("id", "object", "model", "role", "type", "usage", "service_tier", "system_fingerprint"),
        *("finish_reason", "native_finish_reason", "provider", "obfuscation", "format"),
        *("signature", "thought_signature", "content_filter_results", "prompt_filter_results"),
    }
)
_TOOL_INPUTS = ("arguments", "input", "parsed")

Path = tuple[str, ...]


def reply_in(response: Response) -> Reply:
    """Every choice's text and tool calls. All else goes under `reasoning`."""
    if response.events is None:
        bodies = [response.text if response.body is None else response.body]
    else:
        events = [event for event in response.events if event.text != "[DONE]"]
        bodies = [event.text if event.body is None else event.body for event in events]
    pieces: defaultdict[Path, list[str]] = defaultdict(list)
    for body in bodies:
        for path, text in _strings(body, ()):
            pieces[path].append(text)
    texts = {path: well_formed("".join(each)) for path, each in pieces.items()}
    calls = [
        ToolCall(texts.pop(path), texts.pop((*path[:-1], "arguments"), "{}"))
        for path in list(texts)
        if path[-2:] == ("function", "name")
    ]
    content = [texts.pop(path) for path in list(texts) if path[-1:] == ("content",)]
    others = dict.fromkeys(text for text in texts.values() if text not in content)
    return Reply(text="\n\n".join(content), reasoning="\n\n".join(others), tool_calls=tuple(calls))


def _strings(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    """Each string with its place, which all the pieces that a stream sends of it share."""
    if isinstance(value, str):
        yield path, value
    elif path[-2:] == ("logprobs", "content") and isinstance(value, list):
        # They may spell out reasoning that the reply itself leaves out.
        yield path[:-1], "".join(str(dig(place, "token")) for place in value)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            index = item.get("index", position) if isinstance(item, dict) else position
            yield from _strings(item, (*path, str(index)))
    elif isinstance(value, dict):
        is_models_own = any(key in path for key in _TOOL_INPUTS)
        for key, item in value.items():
            if is_models_own:
                yield (*path, "keys"), f"{key} "
            if is_models_own or key not in _NOT_THE_MODELS_WORDS:
                yield from _strings(item, (*path, key))
