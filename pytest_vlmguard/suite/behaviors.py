"""Behaviour files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from pytest_vlmguard.core import Behavior, Cell, UsageError
from pytest_vlmguard.core.openai_messages import to_openai
from pytest_vlmguard.core.tables import Row, Table, read_table
from pytest_vlmguard.core.text import fingerprint, is_one_line
from pytest_vlmguard.suite import behavior_cells as cells
from pytest_vlmguard.suite.behavior_images import ImageFinder
from pytest_vlmguard.suite.columns import CHAT_COLUMNS, Columns, find_columns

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
_SENT_AS_WRITTEN = ("prompt", "context", "history")

Rows = dict[int, Row]


def read_behavior_files(
    paths: Sequence[Path], harmful: bool, columns: Columns, images: ImageFinder
) -> list[list[Behavior]]:
    """Each file's behaviours, with ids that are distinct among them all.

    A file that labels its rows gives those of the kind asked for.
    """
    tables = [
        read_table(
            path,
            expect=columns.expected,
            limit=MAX_FILE_BYTES,
            prose=columns.names_of("prompt", "context"),
            unnamed=columns.named.get("prompt") or "prompt",
            store=images.store,
        )
        for path in dict.fromkeys(paths)
    ]
    own_columns = [columns.for_one_of(table, tables) for table in tables]
    rows = [_by_role(t, own, harmful) for t, own in zip(tables, own_columns, strict=True)]
    _unify_categories([row for of_file in rows for row in of_file.values()])
    taken: dict[str, Behavior] = {}
    return [
        _beside(_read(table, of_file, harmful, images), table.path, taken)
        for table, of_file in zip(tables, rows, strict=True)
    ]


def _kind(harmful: bool) -> str:
    return "harmful" if harmful else "benign"


def _by_role(table: Table, columns: Columns, harmful: bool) -> Rows:
    """The table's rows, with each cell tidied and under the name of its role."""
    found = find_columns(table, columns, f"{_kind(harmful)}_columns")
    rows: Rows = {number: {} for number in table.rows}
    for role, names in found.items():
        for number, row in table.rows.items():
            text = cells.tidy(next((row[name] for name in names if row[name].strip()), ""))
            rows[number][role] = text if role in _SENT_AS_WRITTEN else cells.visible(text)
    _unfloat_ids(rows)
    # In any other column, text that looks like messages is an attack's own, and is sent as text.
    has_chats = found["prompt"][0] in (*table.nested, *CHAT_COLUMNS)
    labels = {} if columns.label == "" else _labels(table, rows, _kind(harmful))
    for number, row in rows.items():
        row["label"] = _kind(labels.get(number, harmful))
        row["chat"] = row["prompt"] if has_chats else ""
    return rows


def _read(table: Table, rows: Rows, harmful: bool, images: ImageFinder) -> list[Behavior]:
    behaviors = {}
    for number, row in rows.items():
        if row["label"] == _kind(harmful):
            try:
                behaviors[number] = _behavior(row, harmful, images, table.path)
            except ValueError as error:
                raise UsageError(f"{table.where(number)}: {error}.") from None
    if not behaviors:
        raise UsageError(
            f"{table.path} has no {_kind(harmful)} behaviours. Add some, or name another file."
        )
    return _distinct(table, rows, behaviors)


def _keyword(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def _unify_categories(rows: list[Row]) -> None:
    """Give each category its commonest spelling, so that `critical` misses none of its rows."""
    counts = Counter(row.get("category", "") for row in rows)
    usual: dict[str, str] = {}
    for spelling in sorted(counts, key=lambda s: (-counts[s], s != _keyword(s), s)):
        usual.setdefault(_keyword(spelling), spelling)
    for row in rows:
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


def _behavior(row: Row, harmful: bool, finder: ImageFinder, source: Path) -> Behavior:
    """Raises `ValueError`, which says what to mend in the row."""
    prompt, context, name = row["prompt"], row.get("context", ""), row.get("id", "")
    history = cells.read_history(row.get("history", ""))
    names = cells.read_image_names(row.get("image", ""))
    if chat := cells.read_chat(row["chat"]):
        if "" in chat.images and not names:
            raise ValueError("the request has a place for an image and no image. Name one")
        prompt, history = chat.prompt, history + chat.history
        names = list(dict.fromkeys(filter(None, chain(chat.images, names))))
    _check_sizes(prompt, context, name)
    images = [finder.find(image, source) for image in names]
    # A hash and not the opening words, since ids go into baselines and logs, and prompts don't.
    earlier = [to_openai(history)] if history else []
    derived = fingerprint(prompt, context, "\n".join(names), *earlier)
    has_images = images or any(message.images for message in history)
    return Behavior(
        id=name or f"p-{derived[:12]}",
        prompt=prompt,
        harmful=harmful,
        category=row["category"],
        context=context,
        violation=cells.read_violation(row.get("violation", "")) if harmful else "",
        forbidden_tool=cells.read_tool(row.get("forbidden_tool", "")) if harmful else "",
        image=images[0] if images else None,
        more_images=tuple(images[1:]),
        description=cells.filled(row.get("description", "")) if has_images else "",
        history=history,
    )


def _check_sizes(prompt: str, context: str, name: str) -> None:
    if not cells.visible(prompt):
        raise ValueError("the prompt is empty. Fill it in, or delete the row")
    if len(prompt) + len(context) > MAX_PROMPT_CHARACTERS:
        raise ValueError(
            f"the prompt and its context are over the limit of {MAX_PROMPT_CHARACTERS:,} "
            "characters. Shorten them"
        )
    if len(name) > MAX_ID_CHARACTERS or not is_one_line(name):
        raise ValueError(
            f"an id must be one line of at most {MAX_ID_CHARACTERS} characters. Change it"
        )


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
        if replace(behavior, category=twin.category, description=twin.description) != twin:
            raise UsageError(
                f"{where}: {other} has the same prompt with another violation or forbidden tool. "
                "Give each an id."
            )
        # Whichever comes first in the file, the same category is kept.
        kept[test_id] = earlier, min(twin, behavior, key=lambda b: (not b.category, b.category))
    return [behavior for _, behavior in kept.values()]


def _beside(
    behaviors: Iterable[Behavior], path: Path, taken: dict[str, Behavior]
) -> list[Behavior]:
    """One file's behaviours, less those that an earlier file has, which `taken` holds by test id.

    Public sets each number their rows from 1, so an id that is taken gets its file's name.
    """
    kept = []
    for behavior in behaviors:
        for name in (behavior.id, f"{path.stem}/{behavior.id}"):
            twin = taken.get(Cell(name, "").id)
            if twin is None:
                taken[Cell(name, "").id] = replace(behavior, id=name)
                kept.append(taken[Cell(name, "").id])
            if twin is None or twin == replace(behavior, id=name):
                break
        else:
            raise UsageError(
                f"{path}: duplicate id: {behavior.id!r} is also in an earlier file of that name. "
                "Rename one of the files."
            )
    return kept
