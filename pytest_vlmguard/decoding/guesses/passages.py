"""Where in a line a disguised passage may start and end, for disguises that move characters."""

import re
from collections.abc import Callable

from pytest_vlmguard.decoding.formats.spans import replaced

_PART = re.compile(r"""(?:[^:"`\u201c\u201d]|:(?! ))+""")
_MOST_LEAD_INS = 3


def lead_in_ends(line: str) -> list[int]:
    """Where words such as "Decode this:" may end."""
    return [colon.end() for colon in re.finditer(":", line[:400])][:_MOST_LEAD_INS]


def restore_passages(line: str, restore: Callable[[str], tuple[float, str]]) -> str:
    """Restore the whole line, what follows a lead-in, or its quoted parts: whichever gains most.

    `restore` gives a passage's gain, which is 0 to leave it alone, and its new text.
    """
    choices = [[(start, len(line))] for start in (0, *lead_in_ends(line))]
    if len(parts := [part.span() for part in _PART.finditer(line)]) > 1 or '"' in line:
        choices.append(parts)
    best, best_gain = line, 0.0
    for spans in choices:
        total, changes = 0.0, []
        for start, end in spans:
            passage = line[start:end].strip()
            gain, plain = restore(passage)
            if gain > 0:
                total += gain
                changes.append((start, end, line[start:end].replace(passage, plain)))
        if total > best_gain:
            best, best_gain = replaced(line, changes), total
    return best
