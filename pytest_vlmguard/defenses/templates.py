"""A publisher's prompt, read at run time from their own file."""

import ast
from pathlib import Path

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.files import read_text


def read_wording(path: Path, constant: str) -> str:
    """The whole of a text file, or that constant of a Python file, which is never run."""
    text = read_text(path, limit=1_000_000).replace("\r\n", "\n")
    if path.suffix != ".py":
        if not text.strip():
            raise UsageError(f"{path} is empty. Put the publisher's prompt in it.")
        return text
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError):
        raise UsageError(f"{path} is not Python. Save the prompt alone as a .txt file.") from None
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant(str(wording))) if name == constant:
                return wording
    raise UsageError(f"{path} sets no text named {constant}. Save the prompt alone as a .txt file.")
