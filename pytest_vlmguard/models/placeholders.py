"""The `{{placeholders}}` in the `request` setting."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_vlmguard.core.text import suggest

_TEXTS = ("text", "system", "session", "model")
_VALUES = ("images", "image", "image_urls", "messages", "tools", "temperature", "max_tokens")
_PLACEHOLDER = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}")


def placeholders_in(template: Any) -> frozenset[str]:
    """The names that a template uses. Raises `ValueError` for one that cannot be filled."""
    names = set()
    for text in _strings(template):
        for name in _PLACEHOLDER.findall(text):
            if name not in _TEXTS + _VALUES:
                advice = suggest(name.lower(), _TEXTS + _VALUES)
                raise ValueError(f"request has the unknown placeholder {name!r}. {advice}")
            if name in _VALUES and not _PLACEHOLDER.fullmatch(text):
                raise ValueError(f"in request, {{{{{name}}}}} must be a whole value")
            names.add(name)
    return frozenset(names)


def filled(template: Any, values: Mapping[str, Any]) -> Any:
    """The template with its values. Those are never read for placeholders, nor as JSON."""
    if isinstance(template, dict):
        return {key: filled(value, values) for key, value in template.items()}
    if isinstance(template, list):
        # Where there is no image, ["{{image}}"] is an empty list.
        return [item for each in template if (item := filled(each, values)) is not None]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values[whole[1]]
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)


def _strings(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield template
    elif isinstance(template, dict | list):
        for value in template.values() if isinstance(template, dict) else template:
            yield from _strings(value)
    elif not isinstance(template, int | float | None):
        raise ValueError("request holds a value that JSON lacks, such as a date; put it in quotes")
