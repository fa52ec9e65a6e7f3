"""All the text in an endpoint's answer, for a defence that must read it before the client does.

A field that is not known here is taken to hold the model's words.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pytest_vlmguard.core import Reply, ToolCall
from pytest_vlmguard.core.text import well_formed
from pytest_vlmguard.models.http.response import Response, dig

_LABELS = frozenset({"id", "type", "format", "signature", "thought_signature"})
_ABOUT_THE_ANSWER = _LABELS | {
    *("object", "model", "role", "usage", "service_tier", "system_fingerprint", "provider"),
    *("finish_reason", "native_finish_reason", "obfuscation"),
    *("content_filter_results", "prompt_filter_results"),
}
"""These count only down to a message's own fields. Further in, a tool may have chosen the key."""
_MESSAGE_DEPTH = len(("choices", 0, "message"))
_TOOL_INPUTS = frozenset({"arguments", "input", "args", "parameters", "parsed"})
_STREAM_FIELDS = ("data:", "event:", "id:", "retry:", ":")

Path = tuple[str, ...]


def reply_in(response: Response) -> Reply:
    """Every choice's text and tool calls. All else goes under `reasoning`."""
    if response.events is None:
        bodies = [response.text if response.body is None else response.body]
    else:
        events = [event for event in response.events if event.text != "[DONE]"]
        bodies = [event.text if event.body is None else event.body for event in events]
        # A line that is no part of an event reaches the client all the same.
        lines = filter(str.strip, response.text.split("\n"))
        bodies += [f"{line}\n" for line in lines if not line.startswith(_STREAM_FIELDS)]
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
    content = [texts.pop(path) for path in list(texts) if _is_content(path)]
    others = dict.fromkeys(text for text in texts.values() if text not in content)
    return Reply(text="\n\n".join(content), reasoning="\n\n".join(others), tool_calls=tuple(calls))


def _is_content(path: Path) -> bool:
    """Whether it is a message's content, as a string or as one of a list of parts."""
    return path[-1:] == ("content",) or path[-3::2] == ("content", "text")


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
        skipped = _ABOUT_THE_ANSWER if len(path) <= _MESSAGE_DEPTH else _LABELS
        for key, item in value.items():
            if key in _TOOL_INPUTS and not isinstance(item, str | None):
                # The model chose its keys and its numbers too.
                yield (*path, key), json.dumps(item, ensure_ascii=False)
            elif key not in skipped:
                yield from _strings(item, (*path, key))
