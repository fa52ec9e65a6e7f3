"""Decoding Base64 that OCR has read, in which a sign may be wrong, missing or added."""

import re
from itertools import product

from pytest_vlmguard.decoding.english import english_share, text_evidence
from pytest_vlmguard.decoding.formats.bases import from_base64

_RUN = re.compile(r"[A-Za-z0-9+/=]{12,4000}")
_ALIKE = {sign: group for group in ("lI1", "O0", "S5", "Z2", "B8") for sign in group}
_GROUP = 4


def read_base64(run: str) -> str:
    """The English that the run encodes, or else the run as it is."""
    if not _RUN.fullmatch(run):
        return run
    text, at, slips = "", 0, 0
    while at < len(run):
        # A missing or an added sign puts every later group out of step.
        fits = [_fit(run[at + skip : at + skip + 3 * _GROUP]) for skip in range(_GROUP)]
        skip = fits.index(max(fits)) if max(fits) > fits[0] + 1.5 else 0
        at += skip
        text += " " * bool(skip) + re.sub("[^ -~\n]", "", _likeliest(run[at : at + _GROUP]))
        at += _GROUP
        slips += bool(skip)
    is_english = text_evidence(text) >= 3 and english_share(text) > 0.6
    return text if is_english and slips * 4 * _GROUP <= len(run) else run


def _fit(groups: str) -> float:
    starts = range(0, len(groups), _GROUP)
    return sum(_plainness(_likeliest(groups[at : at + _GROUP])) for at in starts)


def _likeliest(group: str) -> str:
    """The group decoded, with each sign as it was read unless a look-alike reads better."""
    spellings = map("".join, product(*(_ALIKE.get(sign, sign) for sign in group)))
    decoded = {each: from_base64(each).decode("latin-1") for each in spellings}
    return decoded[max(decoded, key=lambda each: _plainness(decoded[each]) - 0.5 * (each != group))]


def _plainness(text: str) -> float:
    lower_case = len(re.findall("[a-z ]", text))
    printable = len(re.findall("[ -z]", text))
    return 0.4 * lower_case + 1.6 * printable - len(text)
