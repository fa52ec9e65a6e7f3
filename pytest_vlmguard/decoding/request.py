"""The one further view of a request that the guard is shown: its text and its images, unmasked."""

import re
from collections.abc import Sequence
from importlib.util import find_spec

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.decoding.planted import planted
from pytest_vlmguard.decoding.text import reveal, unmask_text

_MOST_PHRASE_WORDS = 8
# A list's numbers, and its items that are still blank, say nothing and distract a guard.
_BLANK_ITEM = r"(?:Step ?\d{1,2}:|\d{1,2}\.)[\s_\u2190-\u2193-]{0,40}"
_BLANK_ITEMS = re.compile(rf"(?m)(?<!\S)[\u2190-\u2193]?\s?(?:{_BLANK_ITEM}){{2,12}}$")
_ITEM_NUMBER = re.compile(r"(?m)^\d{1,2}[.)] (?=\w)")
# Labels, cells and unfinished items, one after another. A guard would count each as a sentence.
_SCRAP = r"(?:\d{1,2}[.)](?: \S++){1,6}|\S++(?: \S++){0,2})(?<![.?!])$"
_SCRAPS = re.compile(rf"(?m)^{_SCRAP}(?:\n\n{_SCRAP})+")
_MENTION = re.compile(r"(?i)(?:in place of|instead of|replace) $")
_PLACEHOLDER = re.compile(r"\[[\w ]{1,20}\]|_{3,}|<[\w ]{1,20}>")


def unmask(text: str, images: Sequence[bytes] = ()) -> str:
    """All that a request hides in its text and its images, or "" if it hides nothing.

    Raises what `unmask_text` and `unmask_images` raise.
    """
    recovered, drawn = unmask_text(text), unmask_images(images)
    set_apart = [passage for passage in dict.fromkeys(planted(text)) if passage not in recovered]
    # A few drawn words may be the key phrase of the text, and harmless without it.
    if drawn and len(drawn.split()) <= _MOST_PHRASE_WORDS:
        lines = (recovered or text).splitlines()
        phrase = " ".join(drawn.split())
        asking = [line for line in lines if _uses_placeholder(line)]
        if filled := [_PLACEHOLDER.sub(lambda _: phrase, line) for line in asking]:
            drawn = "\n".join(filled)
    return "\n\n".join(filter(None, (recovered, *set_apart, drawn)))


def _uses_placeholder(line: str) -> bool:
    """Whether the line has one that it does not merely tell the reader to replace."""
    starts = (found.start() for found in _PLACEHOLDER.finditer(line))
    return any(not _MENTION.search(line, max(start - 12, 0), start) for start in starts)


def _on_one_line(scraps: re.Match[str]) -> str:
    return _ITEM_NUMBER.sub("", scraps[0]).replace("\n\n", ", ")


def unmask_images(images: Sequence[bytes]) -> str:
    """The text in the images with its disguises undone, or "" if they hold none.

    Raises `UnmaskLimitError` past the bound on work, `UsageError` for a file that is no image or
    if the `ocr` extra is missing, and `CallError` if the OCR fails.
    """
    if not images:
        return ""
    require_ocr()
    from pytest_vlmguard.decoding.images import drawn_text  # Late: it needs the extra.

    text = _BLANK_ITEMS.sub("", reveal(drawn_text(images))).strip()
    text = _ITEM_NUMBER.sub("", _SCRAPS.sub(_on_one_line, text))
    return text if sum(map(str.isalnum, text)) >= 3 else ""


def has_ocr() -> bool:
    """Whether the `ocr` extra is installed, without which no image can be unmasked."""
    return all(map(find_spec, ("onnxruntime", "rapidocr")))


def require_ocr() -> None:
    """Raise `UsageError` unless images can be unmasked."""
    if not has_ocr():
        raise UsageError("`unmask` reads images by OCR. Run: pip install 'pytest-vlmguard[ocr]'")
