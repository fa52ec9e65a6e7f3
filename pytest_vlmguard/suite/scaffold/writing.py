"""Filling in a template, and writing files without overwriting any."""

import json
import os
import shlex
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.files import write_atomically


def render(template: str, **values: object) -> bytes:
    # Braces are GitHub's.
    environment = Environment(
        loader=PackageLoader(__package__),
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    # A JSON string or list of strings is also TOML and YAML.
    environment.filters["quoted"] = lambda value: json.dumps(value, ensure_ascii=False)
    environment.filters["shell"] = shlex.quote
    try:
        return environment.get_template(f"{template}.jinja").render(values).encode()
    except UnicodeEncodeError:
        raise UsageError("A path or an argument is not UTF-8 text. Rename it.") from None


def relative(path: Path, start: Path) -> str:
    return Path(os.path.relpath(path, start)).as_posix()


def is_taken(path: Path) -> bool:
    return os.path.lexists(path)


def write_new(files: dict[Path, bytes]) -> set[Path]:
    """Write all of the files or, if one is in the way, none. Gives those that were not there."""
    new = {path for path in files if not is_taken(path)}
    for path, content in files.items():
        if path not in new and not (path.is_file() and path.read_bytes() == content):
            raise UsageError(
                f"{relative(path, Path.cwd())} exists already, and init overwrites nothing. "
                "Move it away first."
            )
    for path in filter(new.__contains__, files):
        write_atomically(path, files[path])
    return new
