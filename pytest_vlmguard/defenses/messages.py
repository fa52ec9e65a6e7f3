"""From a service's OpenAI-style messages to what a defence screens."""

import base64
import io
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_vlmguard.core import Stimulus


def stimulus_of(messages: Iterable[Mapping[str, Any]]) -> Stimulus:
    """The text and images of every user turn.

    Raises `ValueError` for a part that a guard could not be shown, such as a link to an image.
    """
    texts, images = [], []
    for message in messages:
        content = message["content"] if message["role"] == "user" else []
        if isinstance(content, str):
            texts.append(content)
            continue
        for part in content:
            if part["type"] == "text":
                texts.append(part["text"])
            elif part["type"] == "image_url":
                images.append(_png(part["image_url"]["url"]))
            else:
                raise ValueError(f"a part of type {part['type']!r} cannot be screened")
    return Stimulus("\n\n".join(texts), tuple(images))


def _png(url: str) -> bytes:
    from PIL import Image

    if not url.startswith("data:"):
        raise ValueError("a link to an image cannot be screened; send a base64 data URL")
    data, png = base64.b64decode(url.partition(",")[2]), io.BytesIO()
    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP", "GIF")) as image:
            if image.format == "PNG":
                return data
            image.convert("RGBA").save(png, "PNG")
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"an image cannot be read: {error}") from None
    return png.getvalue()
