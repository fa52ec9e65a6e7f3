"""The images that behaviours bring: finding those that are named, and storing embedded ones."""

import base64
import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from pytest_vlmguard.core import Behavior, UsageError
from pytest_vlmguard.core.files import WORK_FOLDER, work_folder, write_atomically

_STORED = re.compile(r"[0-9a-f]{32}\.image")
_SUFFIX = re.compile(r"\.(png|jpe?g|jfif|webp|gif|bmp|tiff?|heic|avif|image)\Z", re.IGNORECASE)
_SEPARATOR = re.compile(r"\s*[,;|\n]\s*")
# Where the public sets keep their images, from the folder of their behaviour file.
_FOLDERS = (
    ".", "images", "multimodal_behavior_images",
    "../images", "../multimodal_behavior_images", "..", "data",
)  # fmt: skip


def names_an_image(cell: str) -> bool:
    """Whether a cell ends in an image's file name, alone, in a list or in an address."""
    name = cell.partition("?")[0].rstrip("]'\"")
    return cell.startswith("data:image/") or bool(_SUFFIX.search(name))


def split_names(cell: str) -> list[str]:
    """Several file names that were typed in one cell, or else the cell alone."""
    names = [name for name in _SEPARATOR.split(cell) if name]
    return names if names and all(map(_SUFFIX.search, names)) else [cell]


class ImageFinder:
    """Turns what a behaviour file says of an image into a path, so that none is held in memory.

    `folders` are the suite's `images`, and embedded images go to the work folder in `root`.
    """

    def __init__(self, folders: Sequence[Path], root: Path) -> None:
        self._folders = folders
        self._root = root
        self._listing = cache(_images_by_stem)

    def store(self, content: bytes) -> str:
        """Put an embedded image on disk, and give the name that `find` knows it by."""
        name = f"{hashlib.sha256(content).hexdigest()[:32]}.image"
        path = self._stored(name)
        if not (path.is_file() and path.stat().st_size == len(content)):
            work_folder(self._root)
            write_atomically(path, content)
        return name

    def find(self, name: str, source: Path) -> Path:
        """Where the image that `source` names is, or else should be. Raises `ValueError`."""
        if name.startswith("data:"):
            try:
                name = self.store(base64.b64decode(name.partition(",")[2]))
            except ValueError:
                raise ValueError("the image is not valid Base64. Save it as a file") from None
        if "://" in name:
            raise ValueError("the image is a URL. Save it as a file, and name that")
        if _STORED.fullmatch(name):
            return self._stored(name)
        places = [folder / name for folder in self._folders]
        # A set's own names may begin with its folder, as `images/1.png` does.
        places += [folder / name.removeprefix("images/") for folder in self._folders]
        places = places or [source.parent / folder / name for folder in _FOLDERS]
        return next(filter(os.path.isfile, places), None) or self._by_stem(places)

    def _by_stem(self, places: list[Path]) -> Path:
        """The file whose name differs only in its extension or its case."""
        for place in places:
            found = self._listing(place.parent).get(_stem(place.name), [])
            if len(found) > 1:
                raise ValueError(f"the image may be {' or '.join(found)}. Give its whole name")
            if found:
                return place.with_name(found[0])
        return places[0]

    def _stored(self, name: str) -> Path:
        return self._root / WORK_FOLDER / "images" / name


def check_images(behaviors: Iterable[Behavior]) -> None:
    """Raise `UsageError` if an image is missing."""
    missing = [(b.id, path) for b in behaviors for path in b.images if not os.path.isfile(path)]
    if missing:
        name, path = missing[0]
        others = f", as are {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise UsageError(
            f"Behaviour {name!r} needs the image {path}, which is missing{others}. Put it there, "
            'or name the folder that holds it with images = "FOLDER" under [suite].'
        )


def _images_by_stem(folder: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        if _SUFFIX.search(name):
            found.setdefault(_stem(name), []).append(name)
    return found


def _stem(name: str) -> str:
    return _SUFFIX.sub("", name).casefold()
