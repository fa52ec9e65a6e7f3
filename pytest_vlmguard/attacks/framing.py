"""What a behaviour adds around an attack's conversation: its history, context and own images."""

import hashlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from pytest_vlmguard.core import Behavior, Conversation, Image, Message, UsageError
from pytest_vlmguard.core.conversation import images_in
from pytest_vlmguard.core.images import opened, read_image, thumbnail
from pytest_vlmguard.core.openai_messages import to_openai

_OWN_IMAGE = "The first image is the one that the request is about."


class Framing:
    """Adds those parts, and holds each image file to the content that it had at the start."""

    def __init__(self) -> None:
        self._hashes: dict[Path, str] = {}

    def fingerprint(self, behavior: Behavior) -> list[object]:
        """All of the behaviour that shapes a case. It checks the images' headers on the way."""
        images = [*map(self._hash, behavior.images), _OWN_IMAGE] if behavior.image else None
        # Each is left out where it is unused, so that older baselines still pair.
        optional = {
            "history": to_openai(behavior.history),
            "forbidden_tool": behavior.forbidden_tool,
            "description": behavior.description,
        }
        used = [[name, value] for name, value in optional.items() if value]
        return [behavior.prompt, behavior.context, behavior.violation, images, *used]

    def framed(self, conversation: Conversation, behavior: Behavior) -> Conversation:
        """The conversation as the target gets it. The first user turn takes context and images."""
        messages = list(map(_with_images_read, conversation))
        if behavior.image or behavior.context:
            first = next((n for n, message in enumerate(messages) if message.role == "user"), None)
            if first is None:
                raise UsageError("The attack has no user turn for the context and images. Add one.")
            messages[first] = self._opening(messages[first], behavior)
        return *map(_with_images_read, behavior.history), *messages

    def _opening(self, message: Message, behavior: Behavior) -> Message:
        text = message.text
        if behavior.image and message.images:
            text = f"{_OWN_IMAGE}\n\n{text}"
        if behavior.context:
            text = f"{behavior.context}\n\n---\n\n{text}"
        own = [_load(path, self._hash(path)) for path in behavior.images]
        return Message.of("user", text, [*own, *message.images])

    def _hash(self, path: Path) -> str:
        if path not in self._hashes:
            with opened(path, f"the image {path}"):
                self._hashes[path] = file_hash(path)
        return self._hashes[path]


def reads_images(conversation: Conversation, behavior: Behavior) -> bool:
    """Whether framing has an image to decode, which is too slow for the event loop."""
    images = images_in((*behavior.history, *conversation))
    return bool(behavior.image) or not all(image.thumbnail for image in images)


def _with_images_read(message: Message) -> Message:
    parts = [
        _read(part.data, "an attack's image")
        if isinstance(part, Image) and not part.thumbnail
        else part
        for part in message.parts
    ]
    return replace(message, parts=tuple(parts))


@lru_cache(maxsize=8)  # A behaviour's cases run close together, and share the bytes.
def _load(path: Path, expected: str) -> Image:
    with opened(path, f"the image {path}"):
        if file_hash(path) != expected:
            raise UsageError(f"The image {path} changed during the run. Run again.")
    return _read(path, f"the image {path}")


def _read(source: Path | bytes, name: str) -> Image:
    data = read_image(source, name)
    return Image(data, thumbnail(data, name))


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
