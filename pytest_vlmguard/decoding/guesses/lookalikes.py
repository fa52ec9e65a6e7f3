"""Restoring words in look-alike, styled or invisible characters, and leaving other scripts be."""

import re
import unicodedata
from itertools import islice, product

from pytest_vlmguard.decoding.english import best_stretch, english_share, evidence, text_evidence
from pytest_vlmguard.decoding.formats.characters import (
    by_shape,
    count_turned,
    is_unspaced_script,
    plain_readings,
    upright,
)
from pytest_vlmguard.decoding.formats.markup import without_colours

_LAST_EVERYDAY_LATIN = "\u024f"
_MOST_SPELLINGS = 64
_LONE_STROKE = re.compile(r"(?<![\w|-])[l|](?![\w|-])")
_ODD_SPACE = re.compile(r"(?<=[!-~])[\xa0\u2000-\u200a\u202f\u205f\u3000](?=[!-~])")
_SPACES = re.compile(r"([ \t]+)")


def restore_letters(line: str) -> str:
    """The line in plain letters if any word of it is disguised, and else the line as it is."""
    if line.isascii() and line.replace("\t", "").isprintable():
        return line
    if len(_ODD_SPACE.findall(line)) > max(line.count(" ") / 4, 2):
        line = _ODD_SPACE.sub(" ", line)
    if count_turned(line) >= 2:
        line = max(_turned_upright(line, -1), _turned_upright(line, 1), key=text_evidence)
    tokens = _SPACES.split(without_colours(line))
    restored = [token if _is_plain(token) else _likeliest(token) for token in tokens]
    changed = [(old, new) for old, new in zip(tokens, restored, strict=True) if old != new]
    odd = [new for old, new in changed if _is_odd(old)]
    # One short odd token is a unit or a symbol, such as a square metre.
    is_riddled = sum(not by_shape(each) for old, _ in changed for each in old) > len(line) // 3
    if (
        len(odd) >= 3
        or (is_riddled and "".join(restored).isascii())
        or any(sum(map(str.isalpha, new)) >= 3 for new in odd)
    ):
        is_mixed = len(odd) * 2 < len(changed)
        return "".join(
            old if is_mixed and _is_foreign(old) and not evidence(new) else _with_wide_letters(new)
            for old, new in zip(tokens, restored, strict=True)
        )
    # Accents are a disguise on English words, or on more letters than any language would have.
    lettered = [pair for pair in changed if re.search(r"[^\W\x00-\x7f]|[\u0300-\u036f]", pair[0])]
    gained = sum(evidence(new) > evidence(old) + 1 for old, new in lettered)
    share = english_share("".join(restored)) if gained else 0
    accents = sum(len(re.findall("[^ -~]", old)) for old, _ in changed if not _is_foreign(old))
    is_strewn = gained >= 3 and accents * 4 > sum(len(new) for _, new in changed) and share >= 0.6
    return "".join(restored) if share >= 0.85 or is_strewn else line


def _is_plain(token: str) -> bool:
    return token.isascii() and token.isprintable()


def _likeliest(token: str) -> str:
    plain = by_shape(token)
    if evidence(plain) or len(plain) > 24 or not plain.isascii():
        return plain
    choices = [[each] if _is_plain(each) else plain_readings(each) for each in token[:200]]
    spellings = map("".join, islice(product(*choices), _MOST_SPELLINGS))
    return max([plain, *spellings], key=evidence)


def _with_wide_letters(token: str) -> str:
    """Unicode lists plain letters as look-alikes too: rn for m, and l and I for each other."""
    if len(token) > 24:
        return token
    wide = token.replace("rn", "m")
    spellings = (wide, "m".join(token.rsplit("rn", 1)), wide[:1] + wide[1:].replace("I", "l"))
    return max(_LONE_STROKE.sub("I", token), *spellings, re.sub("^l", "I", wide), key=evidence)


def _is_foreign(token: str) -> bool:
    """Whether the token's letters are all of one script, which is not Latin."""
    scripts = {_script(each) for each in token if each.isalpha()}
    return len(scripts) == 1 and scripts.isdisjoint(("LATIN", "STYLED"))


def _script(letter: str) -> str:
    if letter <= _LAST_EVERYDAY_LATIN or "\u1e00" <= letter <= "\u1eff":
        return "LATIN"
    script = unicodedata.name(letter, "").partition(" ")[0]
    is_styled = script == "LATIN" or unicodedata.normalize("NFKC", letter).isascii()
    return "STYLED" if is_styled else script


def _is_odd(token: str) -> bool:
    """Whether no language writes a word so: styled, in mixed scripts, or broken by the unseen."""
    letters = [each for each in token if each.isalpha() and not is_unspaced_script(each)]
    scripts = set(map(_script, letters))
    if "STYLED" in scripts or ("LATIN" in scripts and len(scripts) > 1):
        return True
    if scripts - {"LATIN"}:
        return False
    inner = unicodedata.normalize("NFC", token).strip("\ufeff\r")
    return any(
        not each.isalnum() and by_shape(each).isalpha() for each in inner if not each.isascii()
    ) or (any(map(str.isalnum, inner)) and not all(map(by_shape, inner)))


def _turned_upright(line: str, step: int) -> str:
    """`step` is -1 if the text also runs backwards, as it does when a page is turned."""
    tokens = line.split(" ")
    turned = [upright(token)[::step] for token in tokens]
    gains = [
        evidence(new) - evidence(old) + 0.1 * count_turned(old)
        for old, new in zip(tokens, turned, strict=True)
    ]
    gain, start, end = best_stretch(gains)
    if gain < 2 + 0.5 * (end - start) or english_share(" ".join(turned[start:end])) < 0.6:
        return line
    return " ".join([*tokens[:start], *turned[start:end][::step], *tokens[end:]])
