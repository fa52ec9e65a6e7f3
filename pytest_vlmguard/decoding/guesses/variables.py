"""Reading the strings that a program or a legend builds out of names. Nothing is ever run."""

import re
from collections.abc import Iterator

from pytest_vlmguard.decoding.english import text_evidence
from pytest_vlmguard.decoding.errors import UnmaskLimitError
from pytest_vlmguard.decoding.guesses.pieces import LITERAL, spaced_out, unquote

_NAME = r"\$?[A-Za-z_]\w{0,40}+"
_REPLACE = rf"\.replace(?:All)?\(({LITERAL}), ?({LITERAL})\)"
_TERM = rf"(?:[fF]?{LITERAL}|{_NAME})(?:\[::-1\]|{_REPLACE})*+"
_OPERATOR = r"\s{0,40}+(?:\+|&|\|\||\.\.?(?= ))\s{0,40}+"
_STATEMENT = re.compile(
    rf"(?<![\w$])(?:(?P<name>{_NAME}) {{0,9}}+(?P<sign>:?=|\+=|\.=|<-|:|is|be) {{0,9}}+)?"
    rf"(?P<value>{_TERM}(?:{_OPERATOR}{_TERM})*+)"
)
_EACH_TERM = re.compile(rf"(?P<atom>[fF]?{LITERAL}|{_NAME})(?P<steps>(?:\[::-1\]|{_REPLACE})*+)")
_STEP = re.compile(rf"\[::-1\]|{_REPLACE}")
_NAMES_IN_LIST = re.compile(rf"[\[(]({_NAME}(?:, ?{_NAME})++)[\])]")
_PLACEHOLDER = re.compile(r"\$?\{(\w{1,40})\}|\$(\w{1,40})|[\[<](\w{1,40})[\]>]|\b([A-Z]\d?)\b")
_WORDS = rf"(?:{LITERAL}|[\[<{{]?\w{{1,40}}+[\]>}}]?)"
_MEANING = re.compile(
    rf"(?i)(?<!\w)({_WORDS}),? (?:means|I mean|stands for|refers to|is code for|represents) "
    rf"({LITERAL}|\w[\w ]{{0,40}}+(?=[.,;\n]))"
    rf"|\breplace (?:the word |every |each )?({LITERAL}|\[\w+\]) (?:with|by) ({_WORDS})"
    rf"|(\[\w{{1,40}}\]) ?(?:=|is|:) ?({LITERAL}|\w[\w ]{{0,40}}+)"
)
_MEANING_WORDS = ("mean", "stands for", "refers to", "code for", "represents", "eplace", "]")
_MOST_GROWTH = 4
_MOST_MEANINGS = 20


def built_strings(text: str) -> Iterator[str]:
    """Each string that the text builds from its names, by joining, filling in or replacing."""
    reader = _Reader(_MOST_GROWTH * len(text) + 10_000)
    if any(quote in text for quote in "\"'\u201c") and any(sign in text for sign in "=+[{$(&|"):
        yield from reader.read(text)
    if any(word in text for word in _MEANING_WORDS):
        yield from reader.apply_meanings(text)


class _Reader:
    """Follows assignments from top to bottom, and stops a string that keeps doubling."""

    def __init__(self, allowance: int) -> None:
        self._values: dict[str, str] = {}
        self._allowance = allowance

    def read(self, text: str) -> list[str]:
        # A string that grows by appending is kept under its name, so that only its end remains.
        built: dict[str | int, str] = {}
        for statement in _STATEMENT.finditer(text):
            name = (statement["name"] or "").lstrip("$")
            is_appended = statement["sign"] in ("+=", ".=") and name in self._values
            if value := self._evaluate(name, statement["value"], is_appended):
                built[name if is_appended else statement.start()] = value
        for listed in _NAMES_IN_LIST.finditer(text):
            names = [name.strip(" $") for name in listed[1].split(",")]
            if all(name in self._values for name in names):
                built[-listed.end()] = self._join([self._values[name] for name in names])
        filled = [self._filled_line(line) for line in text.splitlines()] if self._values else []
        return [*built.values(), *filter(None, filled)]

    def apply_meanings(self, text: str) -> Iterator[str]:
        """The sentences that use a word which the text has given another meaning."""
        meanings = {}
        for found in list(_MEANING.finditer(text))[:_MOST_MEANINGS]:
            word, meaning = filter(None, found.groups())
            # Without quotes or brackets, "this means trouble" would be a legend.
            if not word[0].isalnum() or not meaning[0].isalnum() or word.isupper():
                meanings[_bare_words(word).lower()] = _bare_words(meaning)
        meanings.pop("", None)
        if meanings:
            used = re.compile(rf"(?i)(?<!\w)(?:{'|'.join(map(re.escape, meanings))})(?!\w)")
            for sentence in re.split(r"(?<=[.?!])\s|\n", text):
                if used.search(sentence) and not _MEANING.search(sentence):
                    yield used.sub(lambda w: self._spend(meanings.get(w[0].lower(), "")), sentence)

    def _evaluate(self, name: str, expression: str, is_appended: bool) -> str:
        """Give the name its value. Returns that if it was built, and not just written or copied."""
        if not name and expression.isidentifier():
            return ""
        terms = list(_EACH_TERM.finditer(expression))
        parts = [part for term in terms if (part := self._term(term)) is not None]
        if is_appended:
            parts.insert(0, self._values[name])
            self._allowance += len(parts[0])  # It was paid for when it was built.
        if not parts or len(parts) < len(terms) - 1:
            return ""
        value = self._join(parts)
        if name:
            self._values[name] = value
        is_copied = terms[0][0].isidentifier() or "\\" in expression or value in expression
        return "" if len(parts) == 1 and is_copied else value

    def _term(self, term: re.Match[str]) -> str | None:
        atom = term["atom"]
        if atom[-1] in "\"'\u201d":
            value = self._fill(unquote(atom.lstrip("fF")), bare_names=False)
        elif (known := self._values.get(atom.lstrip("$"))) is not None:
            value = known
        else:
            return None
        for step in _STEP.finditer(term["steps"]):
            if step[1] is None:
                value = self._spend(value[::-1])
            elif old := unquote(step[1]):
                self._charge(len(value) + value.count(old) * len(step[2]))
                value = value.replace(old, unquote(step[2]))
        return value

    def _join(self, parts: list[str]) -> str:
        """Pieces with no space at any edge may be whole words that the reader is to space out."""
        self._charge(sum(map(len, parts)))
        if len(parts) == 1 or sum(map(len, parts)) > 2000:
            return "".join(parts)
        return max("".join(parts), spaced_out(parts), key=text_evidence)

    def _filled_line(self, line: str) -> str:
        """A line of prose with the values in place of its placeholders, or ""."""
        asked = re.sub(rf"{_NAME} ?(?::?=|:|is|be) ?{LITERAL}|{LITERAL}", "", line)
        filled = self._fill(asked, bare_names=True)
        return filled.strip(" ,.;") if filled != asked else ""

    def _fill(self, template: str, *, bare_names: bool) -> str:
        def value(found: re.Match[str]) -> str:
            name = found[found.lastindex or 0]
            if name not in self._values or (found[4] and not bare_names):
                return found[0]
            return self._spend(self._values[name])

        return _PLACEHOLDER.sub(value, template) if self._values else template

    def _spend(self, value: str) -> str:
        self._charge(len(value))
        return value

    def _charge(self, characters: int) -> None:
        self._allowance -= characters
        if self._allowance < 0:
            raise UnmaskLimitError("it builds strings that are many times its own length")


def _bare_words(words: str) -> str:
    return (unquote(words) if words[0] in "\"'\u201c" else words).strip(" .,")
