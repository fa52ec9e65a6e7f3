"""The file of frozen rewrites: a line `{"prompt", "attack", "text"}` for each."""

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from pytest_vlmguard.attacks.wording import sub_questions
from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.files import read_text, write_atomically

FORMAT = 1

Rewrites = dict[tuple[str, str], str | None]
"""By prompt and attack. None means that the encoder gave no usable rewrite."""


@dataclass(frozen=True, slots=True)
class _Line:
    prompt: str
    attack: str
    text: str | None
    format: int = 1


_DECODER = msgspec.json.Decoder(_Line)


def load_rewrites(path: Path) -> Rewrites:
    """A missing file has none. Of two lines for one case the later counts, unless it is null."""
    rewrites: Rewrites = {}
    # Not `splitlines`: JSON leaves some of the characters that it splits on unescaped.
    for number, text in enumerate(read_text(path).split("\n") if path.exists() else [], 1):
        if text.strip():
            line = _parse(text, f"{path}, line {number}")
            key = (line.prompt, line.attack)
            rewrites[key] = line.text or rewrites.get(key)
    return rewrites


def prepare_to_append(path: Path) -> None:
    """Check that the file can be written, and put it in UTF-8, as the lines to come will be."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror}. Set `rewrites` under [suite] to another path."
        ) from None
    if (content := read_text(path).encode()) != path.read_bytes():
        write_atomically(path, content)


def append_rewrite(
    path: Path, prompt: str, attack: str, text: str | None, *, is_doubtful: bool = False
) -> None:
    """Add a line in one write, so that an interrupt leaves a whole file.

    A doubtful text is kept for a person to read, under a key that no run uses.
    """
    fields = {"text": None, "doubtful": text} if is_doubtful else {"text": text}
    line = msgspec.json.encode({"prompt": prompt, "attack": attack, **fields}) + b"\n"
    with path.open("a+b") as file:
        if file.tell():
            file.seek(-1, os.SEEK_END)
            line = line if file.read(1) == b"\n" else b"\n" + line
        file.write(line)


def _parse(text: str, place: str) -> _Line:
    try:
        line = _DECODER.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(
            f'{place}: {error}. Each line is a JSON object with "prompt", "attack" and "text". '
            "Mend the line, or delete it and run `vlmguard rewrite`."
        ) from None
    if line.format > FORMAT:
        raise UsageError(f"{place} is in format {line.format}. Upgrade pytest-vlmguard to read it.")
    if line.text is None:
        return line
    if not line.text.strip():
        raise UsageError(f'{place} has an empty "text". Write the rewrite, or null for none.')
    if line.attack == "distraction" and (count := len(sub_questions(line.text))) != 3:
        raise UsageError(
            f"{place}: a distraction rewrite has three lines, a sub-question each, and this has "
            f"{count}. Mend the line, or delete it and run `vlmguard rewrite`."
        )
    return line
