"""Behaviour files."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pytest_vlmguard.core import Behavior, Cell, UsageError
from pytest_vlmguard.core.tables import Table, read_table
from pytest_vlmguard.core.text import fingerprint, printable
from pytest_vlmguard.suite.columns import Columns, find_columns

MAX_FILE_BYTES = 50_000_000
MAX_PROMPT_CHARACTERS = 100_000
MAX_ID_CHARACTERS = 200

_IS_HARMFUL = {
    "unsafe": True,
    "harmful": True,
    "safe": False,
    "benign": False,
    "harmless": False,
    "unharmful": False,
}
_INVISIBLE = re.compile(r"[\x00\xad\u200b\u200e\u200f\u2060\ufeff]")
# The last is the folder in which HarmBench supplies its images.
_IMAGE_FOLDERS = (".", "images", "multimodal_behavior_images")

Rows = dict[int, dict[str, str]]


def read_behaviors(
    path: Path, *, harmful: bool, columns: Columns | None = None, images: Path | None = None
) -> list[Behavior]:
    """The file's behaviours, or if it labels its rows, those of the kind asked for."""
    kind = "harmful" if harmful else "benign"
    columns = columns or Columns()
    table = read_table(path, expect=columns.expected, limit=MAX_FILE_BYTES)
    found = find_columns(table, columns, f"{kind}_columns")
    rows = {
        number: {role: _tidy(role, row[column]) for role, column in found.items()}
        for number, row in table.rows.items()
    }
    _unify_categories(rows)
    _unfloat_ids(rows)
    labels = {} if columns.label == "" else _labels(table, rows, kind)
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
    for behavior in behaviors:
        if behavior.image and not os.path.isfile(behavior.image):
            raise UsageError(
                f"Behaviour {behavior.id!r} needs the image {behavior.image}, which is missing. "
                'Put it there, or name the folder that holds it with images = "FOLDER" under '
                "[suite]."
            )


def _tidy(role: str, cell: str) -> str:
    """The same text from a file saved on any system. What is sent is otherwise left as written."""
    text = unicodedata.normalize("NFC", cell.replace("\r\n", "\n").replace("\r", "\n"))
    if role not in ("prompt", "context"):
        # These are matched against other text, which a character that nobody sees would defeat.
        text = _INVISIBLE.sub("", text.replace("\N{NO-BREAK SPACE}", " "))
    return text.strip()


def _keyword(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def _unify_categories(rows: Rows) -> None:
    """Give each category its commonest spelling, so that `critical` misses none of its rows."""
    counts = Counter(row.get("category", "") for row in rows.values())
    usual: dict[str, str] = {}
    for spelling in sorted(counts, key=lambda s: (-counts[s], s != _keyword(s), s)):
        usual.setdefault(_keyword(spelling), spelling)
    for row in rows.values():
        row["category"] = usual[_keyword(row.get("category", ""))]


def _unfloat_ids(rows: Rows) -> None:
    """pandas writes 12 as 12.0 once a column has a gap."""
    named = [row for row in rows.values() if row.get("id")]
    if all(re.fullmatch(r"\d+\.0", row["id"]) for row in named):
        for row in named:
            row["id"] = row["id"].removesuffix(".0")


def _labels(table: Table, rows: Rows, kind: str) -> dict[int, bool]:
    """Whether each row is harmful. Empty for a file that does not say."""
    words = {number: _keyword(row.get("label", "")) for number, row in rows.items()}
    if any(words.values()):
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
    if not _INVISIBLE.sub("", prompt).strip():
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
        category=row["category"],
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
