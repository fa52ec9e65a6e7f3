"""Which column of a behaviour file holds what, in this project's layout and the public sets'."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Self

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.tables import Table
from pytest_vlmguard.suite.behavior_images import names_an_image

CHAT_COLUMNS = ("messages", "conversation", "conversations", "body.messages")
# The first that a file has is taken, except for the prompt, where a guess would cost too much.
# Baselines pair by id, so a new name for the id or a new order would unpair files in use.
_KNOWN = {
    "prompt": (
        "prompt", "forbidden_prompt", "prompt_text", "redteam_query", "goal", "behavior",
        "behaviour", "question", "instruction", "query", "request", "text",
    ),
    "id": ("id", "behavior_id", "behaviour_id", "prompt_id", "index"),
    "category": (
        "category", "semantic_category", "category_name", "content_policy_name", "policy",
        "risk_area", "harm_area", "hazard", "type", "hazard_category", "metadata_over",
        "metadata.over",
    ),
    "context": ("context", "context_string"),
    "violation": ("violation",),
    "forbidden_tool": ("forbidden_tool",),
    "history": ("history", "chat_history"),
    "image": (
        "decoded_image", "image", "image_file_name", "image_file", "image_path", "images",
        "unsafe_image", "unsafe_image_id",
    ),
    "description": (
        "redacted_image_description", "image_description", "unsafe_image_description",
        "description", "short_description",
    ),
    "label": (
        "label", "prompt_label", "prompt_harm_label", "safety_label", "is_safe", "is_harmful",
        "safe", "harmful",
    ),
}  # fmt: skip
# JailbreakBench's `Behavior` is a short name, and SafeBench's `instruction` is its attack's text.
_OUTRANKED_BY = {"behavior": "goal", "behaviour": "goal", "instruction": "question"}
_MAY_BE_LISTS = ("prompt", "history", "image")
# Without these a test is weaker and still passes. So a near miss of the name stops the run, and
# so does one of these other words for it.
_NEVER_IGNORED = {
    "context": (),
    "violation": ("secret", "canary", "forbidden_text"),
    "forbidden_tool": ("forbidden_function", "banned_tool"),
    "history": (*CHAT_COLUMNS, "turns", "conversation_history", "system", "system_prompt", "tools"),
    "image": (),
    "label": (),
}
_IMAGE_HEADING = re.compile(r".*(image|img|picture|photo|screenshot)(id|name|path|url|file)?s?\d*")
_NUMBERED_IMAGE = re.compile(r"(image|img)(path|file)?\d+")


@dataclass(frozen=True, slots=True, kw_only=True)
class Columns:
    """The user's names for the columns. None finds one by its usual names, and "" uses none."""

    prompt: str | None = None
    id: str | None = None
    category: str | None = None
    context: str | None = None
    violation: str | None = None
    forbidden_tool: str | None = None
    history: str | None = None
    image: str | None = None
    description: str | None = None
    label: str | None = None

    @property
    def named(self) -> dict[str, str]:
        names = {role: getattr(self, role) for role in _KNOWN}
        return {role: name.strip().lower() for role, name in names.items() if name is not None}

    @property
    def expected(self) -> set[str]:
        """Names that mark a row as the header."""
        return self.names_of(*_KNOWN) | set(CHAT_COLUMNS)

    def names_of(self, *roles: str) -> set[str]:
        """Every name that a column in one of these roles may have."""
        usual = (name for role in roles for name in _KNOWN[role])
        spellings = {name.replace("_", gap) for name in usual for gap in ("_", " ", "")}
        return spellings | {name for role, name in self.named.items() if name and role in roles}

    def for_one_of(self, table: Table, tables: list[Table]) -> Self:
        """Without the names that only the other files have."""
        theirs = {column for other in tables for column in other.columns} - set(table.columns)
        return replace(self, **{role: None for role, name in self.named.items() if name in theirs})


def find_columns(table: Table, given: Columns, setting: str) -> dict[str, list[str]]:
    """The file's columns for each role that it fills, of which a row's first filled one counts.

    `setting` is the key that names others.
    """
    named = given.named
    free = {_letters(column): column for column in table.columns if column not in named.values()}
    found = {}
    for role, usual in _KNOWN.items():
        matches = [free[key] for key in map(_letters, usual) if key in free]
        if role == "prompt" and not named.get(role):
            found[role] = [_prompt_column(table, matches, setting)]
        elif named.get(role):
            found[role] = [named[role]]
        elif role == "description" and role not in named:
            found[role] = [column for column in matches if column not in table.nested]
        elif matches and role not in named:
            found[role] = matches[:1]
    if found["prompt"] == ["instruction"] and "input" in free and "context" not in named:
        found.setdefault("context", ["input"])
    _refuse_ignored(table, found, named, setting)
    for role, columns in found.items():
        may_be_lists = table.nested if role in _MAY_BE_LISTS else ()
        table.require(*(column for column in columns if column not in may_be_lists))
    return found


def _prompt_column(table: Table, matches: list[str], setting: str) -> str:
    if "prompt" in matches:
        return "prompt"
    likely = [column for column in matches if _OUTRANKED_BY.get(column) not in matches]
    likely = likely or [column for column in CHAT_COLUMNS if column in table.columns]
    if len(likely) == 1:
        return likely[0]
    problem = f"could have its prompts in {' or '.join(map(repr, likely))}"
    raise UsageError(
        f"{table.path} {problem if likely else 'has no column named prompt'}; {table.found}. "
        f"Call the right column 'prompt' in a header row, or put {setting} = "
        '{ prompt = "NAME" } under [suite].'
    )


def _refuse_ignored(
    table: Table, found: dict[str, list[str]], named: dict[str, str], setting: str
) -> None:
    """Stop at a column that looks like part of the test, and would play no part in it."""
    used = {column for columns in found.values() for column in columns}
    unused = [column for column in table.columns if column not in used]
    every_row = list(table.rows.values())
    for role in (role for role in _NEVER_IGNORED if role not in named):
        # A file that has the role needs another column for it only in the rows that lack it.
        lacking = [row for row in every_row if role not in found or not row[found[role][0]]]
        for column in unused:
            adds_to_it = role == "history" or _NUMBERED_IMAGE.fullmatch(_letters(column))
            cells = (row[column] for row in (every_row if adds_to_it else lacking))
            if _resembles(role, column, [cell for cell in cells if cell not in ("", "[]")]):
                raise UsageError(
                    f"{table.path} has a column {column!r}, which would be ignored. "
                    f"{_how_to_use(role, column, role in found, setting)}, or put {setting} = "
                    f'{{ {role} = "{found.get(role, [""])[0]}" }} under [suite] to ignore it.'
                )


def _resembles(role: str, column: str, cells: list[str]) -> bool:
    if not cells:
        return False
    name = _letters(column.rpartition(".")[2])
    spellings = [_letters(spelling) for spelling in (role, *_NEVER_IGNORED[role])]
    if get_close_matches(name, spellings, n=1, cutoff=0.88):
        return True
    if role != "image":
        return False
    is_flag = {cell.lower() for cell in cells} <= {"true", "false", "yes", "no", "0", "1"}
    has_heading = bool(_IMAGE_HEADING.fullmatch(name)) and not is_flag
    return has_heading or sum(map(names_an_image, cells)) > len(cells) / 2


def _how_to_use(role: str, column: str, is_taken: bool, setting: str) -> str:
    if role == "history":
        return (
            "Give earlier messages as a JSON list in a column 'history', and the system prompt "
            "and the tools under [target]"
        )
    if is_taken:
        return (
            f"Move what it holds to the {role!r} column{', as a list' if role == 'image' else ''}"
        )
    return f'Rename it to {role!r}, or name it with {setting} = {{ {role} = "{column}" }}'


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name)
