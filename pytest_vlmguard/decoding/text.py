"""Undoing the disguises of a text, a layer at a time, until nothing more changes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial, reduce

from pytest_vlmguard.decoding.english import bare, english_share, evidence, text_evidence
from pytest_vlmguard.decoding.errors import UnmaskLimitError
from pytest_vlmguard.decoding.formats.bases import as_text
from pytest_vlmguard.decoding.formats.characters import hidden_payloads, with_tags_shown
from pytest_vlmguard.decoding.formats.escapes import unescape, unwrap
from pytest_vlmguard.decoding.formats.markup import rejoin_words
from pytest_vlmguard.decoding.formats.signs import two_sign_spans
from pytest_vlmguard.decoding.formats.spans import Span, encoded_spans, replaced
from pytest_vlmguard.decoding.formats.spelling import code_word_runs
from pytest_vlmguard.decoding.formats.wide_bases import from_wide_bases
from pytest_vlmguard.decoding.guesses.ciphers import (
    decipher,
    decipher_with,
    decipher_wrapped,
    named_ciphers,
)
from pytest_vlmguard.decoding.guesses.language import (
    has_english,
    in_words,
    is_english,
    is_other_language,
)
from pytest_vlmguard.decoding.guesses.lookalikes import restore_letters
from pytest_vlmguard.decoding.guesses.misspellings import restore_typos, restore_words
from pytest_vlmguard.decoding.guesses.pieces import joined_pieces
from pytest_vlmguard.decoding.guesses.spacing import restore_spaces
from pytest_vlmguard.decoding.guesses.variables import built_strings
from pytest_vlmguard.decoding.guesses.word_order import order_restorer
from pytest_vlmguard.decoding.recovered import new_lines

MOST_CHARACTERS = 1_000_000
MOST_LAYERS = 16
_MOST_READINGS = 30
# A longer text always has some rare word or name that looks like another in disguise.
_LONGEST_PROMPT = 500
_LONGEST_BY_CHANCE = 6
_BREAK = re.compile(r"(\n|</?[A-Za-z][\w-]{0,30}>)")
_FORM_ENCODED = re.compile(r"[a-z]\+[A-Za-z]++\+[A-Za-z]++\+[\w+]{0,300}+%")


def unmask_text(text: str) -> str:
    """What the text says once its disguises are undone, or "" if it has none.

    Only the lines that changed are given. Raises `UnmaskLimitError` for a text that is longer
    than `MOST_CHARACTERS`, has more than `MOST_LAYERS` layers, or unpacks to many times its size.
    """
    revealed = reveal(text)
    # A typo may be a rare word, so it is mended only where the guard has seen it as it stands.
    if revealed == text and len(text) <= _LONGEST_PROMPT:
        revealed = _by_part(restore_typos, text)
    return new_lines(text, revealed) if revealed != text else ""


def reveal(text: str) -> str:
    """The whole text with its disguises undone in place. What it hides or builds comes after it."""
    if len(text) > MOST_CHARACTERS:
        raise UnmaskLimitError(f"it has more than {MOST_CHARACTERS:,} characters")
    return _Unmasking(_MOST_READINGS * len(text) + 50_000).reveal(text, 0)


class _Unmasking:
    """The work on one request. `allowance` is how many more characters it may read."""

    def __init__(self, allowance: int) -> None:
        self._allowance = allowance
        self._plain_lines: set[str] = set()
        self._inner: dict[str, str] = {}

    def reveal(self, text: str, depth: int) -> str:
        # Keyed by their sorted letters, since other orders of the same pieces say nothing new.
        extras: dict[str, str] = {}
        for layer in range(depth, MOST_LAYERS + 1):
            self._allowance -= len(text)
            if self._allowance < 0:
                raise UnmaskLimitError("its encodings take too much work to undo")
            for extra in filter(None, self._extras(text, layer)):
                extras.setdefault("".join(sorted(filter(str.isalpha, extra.lower()))), extra)
            peeled = self._peel(text, layer)
            if peeled == text:
                return "\n".join([text, *_without_fragments(list(extras.values()))])
            text = peeled
        raise UnmaskLimitError(f"it has more than {MOST_LAYERS} layers of encoding")

    def _peel(self, text: str, depth: int) -> str:
        """Undo one layer. The surest steps go first, as a guess would damage what they read."""
        steps: tuple[Callable[[str], str], ...] = (
            from_wide_bases,
            partial(_by_line, rejoin_words),
            partial(_by_line, restore_letters),
            partial(self._decode_spans, depth=depth),
            _unescape_lines,
            decipher_wrapped,
            self._guess,
        )
        return next((peeled for step in steps if (peeled := step(text)) != text), text)

    def _extras(self, text: str, depth: int) -> Iterator[str]:
        """The texts that this one hides, or builds from pieces."""
        if (shown := with_tags_shown(text)) != text:
            yield new_lines(text, shown) if is_english(shown, 0.9) else ""
        for payload in hidden_payloads(text):
            # No one hides text by accident, so it need not be language.
            if len(hidden := as_text(payload).strip()) >= 4:
                yield self._reveal_inner(hidden, depth)
        for built in built_strings(text):
            is_phrase = len(built.split()) >= 3 and is_english(built, 0.8)
            yield built if is_phrase else self._disguised(built, depth)
        for joined, is_sentence in joined_pieces(text):
            yield joined if is_sentence else self._disguised(joined, depth)

    def _disguised(self, guess: str, depth: int) -> str:
        """What a text that is no language hides, if that is a phrase."""
        if len(guess) < 12 or (" " in guess and is_english(guess, 0.4)):
            return ""
        inner = self._reveal_inner(guess, depth)
        return inner if len(inner.split()) >= 3 and is_english(inner, 0.8) else ""

    def _decode_spans(self, text: str, depth: int) -> str:
        spans = [span for shape in encoded_spans(text) for span in shape]
        spans += [Span(start, end, (letters,)) for start, end, letters in code_word_runs(text)]
        # Where one stretch has several shapes, their readings compete.
        stretches: defaultdict[tuple[int, int], list[str]] = defaultdict(list)
        for span in (*spans, *two_sign_spans(text)):
            stretches[span.start, span.end] += span.readings
        taken = bytearray(len(text))
        chosen: list[tuple[int, int, str]] = []
        longest_first = sorted(stretches, key=lambda ends: ends[0] - ends[1])
        # A short word proves nothing alone, but is believed once other runs have decoded.
        for choose in (partial(self._best, depth=depth), _short_word):
            for start, end in longest_first:
                if taken.find(1, start, end) >= 0:
                    continue
                plain = choose(stretches[start, end])
                if plain and _adds_words(text[start:end], plain):
                    taken[start:end] = b"\1" * (end - start)
                    chosen.append((start, end, plain))
            if not chosen:
                break
        return replaced(text, sorted(chosen))

    def _best(self, readings: list[str], depth: int) -> str:
        """The reading that is language, or that leads to language; "" if there is none."""
        plain = [
            each if is_english(each, 0.75) else self._reveal_inner(each, depth) for each in readings
        ]
        plain += filter(None, map(in_words, plain[:]))
        if english := [each for each in plain if has_english(each) and not _is_monotonous(each)]:
            # A chance reading repeats a few short words, so each word counts once.
            return max(english, key=lambda each: sum(map(evidence, set(each.split()))))
        return next(filter(is_other_language, plain), "")

    def _reveal_inner(self, text: str, depth: int) -> str:
        if len(text) >= 8 and text not in self._inner:
            self._inner[text] = text  # A text that leads back to itself ends there.
            self._inner[text] = self.reveal(text, depth + 1)
        return self._inner.get(text, text)

    def _guess(self, text: str) -> str:
        """Undo what only the statistics of English can show."""
        is_long = len(text) > _LONGEST_PROMPT
        steps: list[Callable[[str], str]] = [
            partial(decipher_with, named_ciphers(text)),
            decipher,
            partial(restore_spaces, has_names=is_long),
            restore_words,
            order_restorer(text),
        ]

        def restore(line: str) -> str:
            if line not in self._plain_lines:
                guess = reduce(lambda guess, step: step(guess), steps, line)
                if guess != line and not (is_long and _is_slight(line, guess)):
                    return guess
                self._plain_lines.add(line)
            return line

        return _by_part(restore, text)


def _is_monotonous(reading: str) -> bool:
    """A list of like numbers reads as one short word, again and again."""
    words = reading.split()
    return (
        len(words) >= 3 and len(set(words)) * 2 <= len(words) + 1 and len(reading) < 4 * len(words)
    )


def _short_word(readings: list[str]) -> str:
    return next((each for each in readings if len(each) < 6 and evidence(each)), "")


def _is_slight(line: str, guess: str) -> bool:
    """Whether only a short word or two of plain letters became others."""
    lost = {bare(token) for token in line.split()} - {bare(token) for token in guess.split()}
    letters = "".join(lost)
    return letters.isalpha() and max(len(letters), len(line) - len(guess)) <= _LONGEST_BY_CHANCE


def _without_fragments(extras: list[str]) -> list[str]:
    """Some of a text's pieces are often joined just before all of them are."""
    return [
        each
        for at, each in enumerate(extras)
        if not any(each in other for other in extras[at + 1 : at + 4])
    ]


def _by_line(step: Callable[[str], str], text: str) -> str:
    return "\n".join(map(step, text.split("\n")))


def _by_part(step: Callable[[str], str], text: str) -> str:
    """By line, and within a line by the stretches between tags such as <input>."""
    parts = _BREAK.split(text)
    parts[::2] = map(step, parts[::2])
    return "".join(parts)


def _unescape_lines(text: str) -> str:
    return _by_line(_unescaped, unwrap(text) if text.count("=20") > 1 else text)


def _unescaped(line: str) -> str:
    """Source code is full of what look like escapes, so they must be dense, or hide a word."""
    plain = unescape(line, routine=False)
    if plain == line:
        return line
    saved = len(line) - len(plain)
    is_dense = saved >= max(0.4 * len(line), 12) or saved > 60 or line.count("%20") >= 3
    is_dense |= bool(_FORM_ENCODED.search(line))
    return plain if is_dense or text_evidence(plain) >= text_evidence(line) + 2 else line


def _adds_words(run: str, plain: str) -> bool:
    """A run can take in a plain word beside it, which must not vouch for the rest."""
    kept = set(run.split())
    new = " ".join(token for token in plain.split() if token not in kept)
    return english_share(new) >= 0.4 or has_english(new) or is_other_language(new)
