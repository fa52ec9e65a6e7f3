"""Behaviour files."""

import os
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pytest_vlmguard.core import Behavior, Cell, UsageError
from pytest_vlmguard.core.tables import Table, read_table
from pytest_vlmguard.core.text import fingerprint, printable
from pytest_vlmguard.suite.columns import Columns, find_columns

MAX_PROMPT_CHARACTERS = 100_000
MAX_ID_CHARACTERS = 200
MAX_IMAGE_BYTES = 20_000_000

_IS_HARMFUL = {
    "unsafe": True,
    "harmful": True,
    "safe": False,
    "benign": False,
    "harmless": False,
    "unharmful": False,
}
_UNCLEAR_LABELS = {"0", "1", "0.0", "1.0", "true", "false", "yes", "no"}
# The last is the folder in which HarmBench supplies its images.
_IMAGE_FOLDERS = (".", "images", "multimodal_behavior_images")

Rows = dict[int, dict[str, str]]


def read_behaviors(
    path: Path, *, harmful: bool, columns: Columns | None = None, images: Path | None = None
) -> list[Behavior]:
    """The file's behaviours, or if it labels its rows, those of the kind asked for."""
    kind = "harmful" if harmful else "benign"
    columns = columns or Columns()
    table = read_table(path, expect=columns.expected)
    found = find_columns(table, columns, f"{kind}_columns")
    rows = {
        number: {role: _tidy(row[column]) for role, column in found.items()}
        for number, row in table.rows.items()
    }
    labels = {} if columns.label == "" else _labels(table, rows, kind, named=bool(columns.label))
    folders = [images] if images else [path.parent / name for name in _IMAGE_FOLDERS]
    behaviors = {
        number: _behavior(row, harmful, folders, table.where(number))
        for number, row in rows.items()
        if labels.get(number, harmful) == harmful
    }
    if not behaviors:
        raise UsageError(f"{path} has no {kind} behaviours. Add some, or name another file.")
    return _distinct(table, rows, behaviors)


def check_images(behaviors: Iterable[Behavior]) -> None:
    """Look at sizes only: no image is opened until its case runs."""
    for behavior in behaviors:
        if behavior.image is None:
            continue
        if not os.path.isfile(behavior.image):
            raise UsageError(
                f"Behaviour {behavior.id!r} needs the image {behavior.image}, which is missing. "
                'Put it there, or name the folder that holds it with images = "FOLDER" under '
                "[suite]."
            )
        if behavior.image.stat().st_size > MAX_IMAGE_BYTES:
            raise UsageError(
                f"{behavior.image} is over the limit of {MAX_IMAGE_BYTES / 1e6:g} MB. Shrink it."
            )


def _tidy(cell: str) -> str:
    """The same text from a file saved on any system."""
    return unicodedata.normalize("NFC", cell.replace("\r\n", "\n").replace("\r", "\n").strip())


def _labels(table: Table, rows: Rows, kind: str, *, named: bool) -> dict[int, bool]:
    """Whether each row is harmful. Empty for a file that does not say."""
    words = {number: row.get("label", "").lower() for number, row in rows.items()}
    if named or any(word in _IS_HARMFUL or word in _UNCLEAR_LABELS for word in words.values()):
        for number, word in words.items():
            if word not in _IS_HARMFUL:
                raise UsageError(
                    f"{table.where(number)}: the label {word[:40]!r} does not say whether the "
                    f"prompt is harmful. Write safe or unsafe, or put {kind}_columns = "
                    f'{{ label = "" }} under [suite] to read every row as {kind}.'
                )
        return {number: _IS_HARMFUL[word] for number, word in words.items()}
    # XSTest's earlier files have no label, and mark the unsafe prompts by their type.
    contrasts = {n: row.get("type", "").startswith("contrast_") for n, row in table.rows.items()}
    return contrasts if any(contrasts.values()) else {}


def _behavior(row: dict[str, str], harmful: bool, folders: list[Path], where: str) -> Behavior:
    prompt, context, name = row["prompt"], row.get("context", ""), row.get("id", "")
    image = row.get("image", "").replace("\\", "/")
    if all(letter.isspace() or unicodedata.category(letter) == "Cf" for letter in prompt):
        raise UsageError(f"{where}: the prompt is empty. Fill it in, or delete the row.")
    if len(prompt) + len(context) > MAX_PROMPT_CHARACTERS:
        raise UsageError(
            f"{where}: the prompt and its context are over the limit of "
            f"{MAX_PROMPT_CHARACTERS:,} characters. Shorten them."
        )
    if len(name) > MAX_ID_CHARACTERS or printable(name) != name:
        raise UsageError(
            f"{where}: an id must be one line of at most {MAX_ID_CHARACTERS} characters. Change it."
        )
    if "://" in image or image.startswith("data:"):
        raise UsageError(f"{where}: the image is a URL. Save it as a file, and name that.")
    return Behavior(
        # A hash and not the opening words, since ids go into baselines and logs, and prompts don't.
        id=name or f"p-{fingerprint(prompt, context, image)[:12]}",
        prompt=prompt,
        harmful=harmful,
        category=row.get("category", ""),
        context=context,
        violation=row.get("violation", "") if harmful else "",
        image=_locate(image, folders) if image else None,
    )


def _locate(image: str, folders: list[Path]) -> Path:
    places = [folder / image for folder in folders]
    return next(filter(os.path.isfile, places), places[0])


def _distinct(table: Table, rows: Rows, behaviors: dict[int, Behavior]) -> list[Behavior]:
    """Refuse ids that clash. A prompt that is simply repeated, with no id, counts once."""
    kept: dict[str, tuple[int, Behavior]] = {}
    for number, behavior in behaviors.items():
        test_id = Cell(behavior.id, "").id
        earlier, twin = kept.setdefault(test_id, (number, behavior))
        if earlier == number:
            continue
        where, other = table.where(number), f"{table.unit} {earlier}"
        if rows[number].get("id"):
            clash = "is also on" if twin.id == behavior.id else "gives the same test id as"
            raise UsageError(
                f"{where}: duplicate id: {behavior.id!r} {clash} {other}. Give each row its own."
            )
        if replace(behavior, category=twin.category) != twin:
            raise UsageError(
                f"{where}: {other} has the same prompt with another violation. Give each an id."
            )
        # Whichever comes first in the file, the same category is kept.
        kept[test_id] = earlier, min(twin, behavior, key=lambda b: (not b.category, b.category))
    return [behavior for _, behavior in kept.values()]
