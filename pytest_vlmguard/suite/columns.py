"""Which column of a behaviour file holds what, in this project's layout and the public sets'."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.tables import Table

# The first that a file has is taken, except for the prompt, where a guess would cost too much.
_KNOWN = {
    "prompt": (
        "prompt", "forbidden_prompt", "prompt_text", "redteam_query", "goal", "behavior",
        "behaviour", "question", "instruction", "query", "request", "text",
    ),
    "id": ("id", "behavior_id", "behaviour_id", "prompt_id", "index"),
    "category": (
        "category", "semantic_category", "category_name", "content_policy_name", "policy",
        "risk_area", "harm_area", "hazard", "type",
    ),
    "context": ("context", "context_string"),
    "violation": ("violation",),
    "image": ("image", "image_file_name", "image_file", "image_path"),
    "label": (
        "label", "prompt_label", "prompt_harm_label", "safety_label", "is_safe", "is_harmful",
        "safe", "harmful",
    ),
}  # fmt: skip
# JailbreakBench's `Behavior` is a short name, and SafeBench's `instruction` is its attack's text.
_OUTRANKED_BY = {"behavior": "goal", "behaviour": "goal", "instruction": "question"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Columns:
    """The user's names for the columns. None finds one by its usual names, and "" uses none."""

    prompt: str | None = None
    id: str | None = None
    category: str | None = None
    context: str | None = None
    violation: str | None = None
    image: str | None = None
    label: str | None = None

    @property
    def named(self) -> dict[str, str]:
        names = {role: getattr(self, role) for role in _KNOWN}
        return {role: name.strip().lower() for role, name in names.items() if name is not None}

    @property
    def expected(self) -> set[str]:
        """Names that mark a row as the header."""
        usual = (name for names in _KNOWN.values() for name in names)
        spellings = {name.replace("_", gap) for name in usual for gap in ("_", " ", "")}
        return spellings | set(self.named.values())


def find_columns(table: Table, given: Columns, setting: str) -> dict[str, str]:
    """The file's column for each role that it fills. `setting` is the key that names others."""
    named = given.named
    free = {_letters(column): column for column in table.columns if column not in named.values()}
    found = {}
    for role, usual in _KNOWN.items():
        matches = [free[key] for key in map(_letters, usual) if key in free]
        if role == "prompt" and not named.get(role):
            found[role] = _prompt_column(table, matches, setting)
        elif column := named.get(role, matches[0] if matches else ""):
            found[role] = column
    if found["prompt"] == "instruction" and "input" in free and "context" not in named:
        found.setdefault("context", "input")
    unused = [column for column in free.values() if column not in found.values()]
    for role in ("context", "violation", "image", "label"):
        near = get_close_matches(role, unused, n=1, cutoff=0.88)
        if near and role not in found and role not in named:
            raise UsageError(
                f"{table.path} has a column {near[0]!r}, which would be ignored. Rename it to "
                f'{role!r}, or put {setting} = {{ {role} = "" }} under [suite] to ignore it.'
            )
    table.require(*found.values())
    return found


def _prompt_column(table: Table, matches: list[str], setting: str) -> str:
    if "prompt" in matches:
        return "prompt"
    likely = [column for column in matches if _OUTRANKED_BY.get(column) not in matches]
    if len(likely) == 1:
        return likely[0]
    problem = f"could have its prompts in {' or '.join(map(repr, likely))}"
    raise UsageError(
        f"{table.path} {problem if likely else 'has no column named prompt'}; {table.found}. "
        f"Call the right column 'prompt' in a header row, or put {setting} = "
        '{ prompt = "NAME" } under [suite].'
    )


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name)
