"""The suite file's tables, built into the settings classes of the packages that use them."""

import re
import tomllib
from collections.abc import Collection, Iterable
from dataclasses import fields, is_dataclass
from functools import cache
from os.path import expanduser
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

import msgspec

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.files import read_text
from pytest_vlmguard.core.text import suggest

Settings = TypeVar("Settings")
TomlTable = dict[str, Any]

_MAX_BYTES = 1_000_000
_TOML_WORDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list in [brackets]",
    "object": "a table",
}


def read_toml(path: Path) -> TomlTable:
    return parse_toml(read_text(path, limit=_MAX_BYTES), str(path))


def parse_toml(text: str, where: str) -> TomlTable:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{where} is not valid TOML: {error}. Use straight quotes and plain spaces, write "
            "paths with /, and give each [table] and each of its keys once."
        ) from None


def build(
    kind: type[Settings], table: TomlTable, folder: Path, where: str, *, beside: Iterable[str] = ()
) -> Settings:
    """Paths resolve against `folder`, and a text field `x` may be read from the file `x_file`.

    `beside` holds the table's other keys, which are the caller's to read.
    """

    def path(_: type, value: object) -> Path:
        if not isinstance(value, str) or not value.strip() or "\0" in value:
            raise ValueError("expected a path in quotes")
        return resolve(value, folder)

    table = {key: value for key, value in table.items() if key not in beside}
    try:
        return msgspec.convert(_prepared(kind, table, folder, where, beside), kind, dec_hook=path)
    except msgspec.ValidationError as error:
        problem = _in_toml_words(str(error))
        raise UsageError(f"{where} {problem}{'' if problem.endswith('?') else '.'}") from None


def resolve(path: str, folder: Path) -> Path:
    return folder / expanduser(path.replace("\\", "/"))


def check_keys(table: TomlTable, known: Collection[str], where: str) -> None:
    for key in table:
        if key not in known:
            raise UsageError(f"{where} has an unknown key {key!r}. {suggest(key.lower(), known)}")


@cache
def keys_of(kind: Any) -> dict[str, Any]:
    """A settings class's fields and their types."""
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind) if field.init}


def _prepared(hint: Any, value: Any, folder: Path, where: str, beside: Iterable[str] = ()) -> Any:
    """Check the keys of each table in `value`, and read the files that stand for text."""
    if isinstance(value, str) and _is_list(hint):
        return [value]
    if isinstance(value, dict) and _is_list(hint) and is_dataclass(get_args(hint)[0]):
        value = [value]  # As from [gate.waivers] where [[gate.waivers]] was meant.
    if isinstance(value, list):
        item = get_args(hint)[0] if get_origin(hint) in (tuple, list) else hint
        return [_prepared(item, v, folder, where) if isinstance(v, dict) else v for v in value]
    if not isinstance(value, dict):
        return value
    if get_origin(hint) is dict:
        return {k: _prepared(get_args(hint)[1], v, folder, where) for k, v in value.items()}
    if not is_dataclass(hint):
        return _prepared(get_args(hint)[0], value, folder, where) if get_args(hint) else value
    hints = keys_of(cast(Any, hint))
    texts = {f"{key}_file": key for key in hints if hints[key] in (str, str | None)}
    table = {}
    for key, item in value.items():
        if key in hints:
            table[key] = _prepared(hints[key], item, folder, f"{where} {key}")
        elif key in texts:
            if texts[key] in value or not isinstance(item, str):
                raise UsageError(f"{where} takes either {texts[key]} or a path in {key}. Give one.")
            table[texts[key]] = _file_text(resolve(item, folder))
        else:
            nearly = [name for name in texts if key.endswith("file")]
            check_keys({key: item}, [*hints, *beside, *nearly], where)
    return table


def _is_list(hint: Any) -> bool:
    """Whether a field takes only a list, for which one item then stands."""
    kinds = get_args(hint) if isinstance(hint, UnionType) else (hint,)
    return {get_origin(kind) or kind for kind in kinds} - {NoneType} == {tuple}


def _file_text(path: Path) -> str:
    text = read_text(path, limit=_MAX_BYTES)
    if not text.strip():
        raise UsageError(f"{path} is empty. Fill it in, or remove the key that names it.")
    return text.replace("\r\n", "\n")


def _in_toml_words(message: str) -> str:
    problem, _, key = message.partition(" - at `$.")
    if match := re.fullmatch(r"Expected `(.+)`, got `(.+)`", problem):
        wanted = [_TOML_WORDS.get(word, word) for word in match[1].split(" | ") if word != "null"]
        problem = f"expected {' or '.join(wanted)}, not {_TOML_WORDS.get(match[2], match[2])}"
    problem = problem.replace("Object missing required field", "needs the key").rstrip(".")
    return f"{key.rstrip('`')}: {problem}" if key else problem
