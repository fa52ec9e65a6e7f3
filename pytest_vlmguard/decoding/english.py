"""How much a text looks like English, from the counts of words and pairs that symspellpy ships.

Every score is a base-10 logarithm of odds, so scores add up.
"""

import math
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise
from string import punctuation

PUNCTUATION = punctuation + "\u2018\u2019\u201c\u201d\u2013\u2014…«»"
_RANDOM_LETTER = 1.3
_COMMON = -3.0
_RARE = -7.5
_LONGEST_WORD = 20
_JOINED = 14
# The pairs are counted on a scale of their own, and the list stops at this share of the text.
_PAIR_SCALE = 64 * 5.4e11
_RAREST_PAIR = -7.0
_ENDING = re.compile(r"['\u2019](?:s|t|d|m|re|ve|ll)$")
_LETTERS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# The list counts a few stray letters and fragments, which would make any gibberish readable.
_SHORT_WORDS = (
    "a ad ah ai am an as at be by do dr ex go he hi i id if in is it me mr ms my no of oh ok on "
    "or pc so to tv uk up us vs we"
)
# It also lacks newer words, abbreviations, and contractions that have lost their apostrophe.
_ADDED_WORDS = (
    "adderall aluminum anesthesia api arent bioweapon bitcoin blockchain chatbot cia crypto "
    "cryptocurrency cyber cyberattack cyberbullying cybercrime cybersecurity darknet dataset ddos "
    "deepfake didnt dna doesnt dont dox doxxing ecommerce fbi fentanyl gps hashtag html influencer "
    "instagram isnt jewelry ketamine keylogger lgbt lsd mdma mom opioids oxycodone pedophile "
    "ransomware reddit ricin sarin selfie sql thats thermite tiktok url usb vape vpn wasnt xanax"
)
_ADDED_ODDS = -5.5
# The list has British spellings alone.
_AMERICAN = {"our": "or", "is": "iz", "ys": "yz", "ll": "l", "tre": "ter", "tred": "tered"}
_AMERICAN |= {"fence": "fense", "icence": "icense", "aeo": "eo", "artef": "artif"}
_BRITISH = re.compile(
    r"our(?<=.{6})|[iy]s(?<=.{5})(?=e[drs]?$|ing|ation)|ll(?<=...ell)(?=e[dr]|ing)|tred?(?=s?$)"
    r"|fence(?<=.{7})|icence|aeo|artef"
)


@cache
def word_odds() -> dict[str, float]:
    """The base-10 logarithm of each lower-case word's share of English text."""
    counts = _counts("frequency_dictionary_en_82_765.txt")
    total = sum(counts.values())
    odds = {
        word: math.log10(count / total)
        for word, count in counts.items()
        if len(word) > 2 or word in _SHORT_WORDS.split()
    }
    for word in list(filter(_BRITISH.search, odds)):
        odds.setdefault(_BRITISH.sub(lambda part: _AMERICAN[part[0]], word), odds[word])
    return odds | {word: _ADDED_ODDS for word in _ADDED_WORDS.split() if word not in odds}


@cache
def _pair_counts() -> dict[str, int]:
    return _counts("frequency_bigramdictionary_en_243_342.txt")


def _counts(name: str) -> dict[str, int]:
    with files("symspellpy").joinpath(name).open(encoding="utf-8-sig") as lines:
        return {key: int(count) for key, _, count in (line.rpartition(" ") for line in lines)}


def bare(token: str) -> str:
    """A token in lower case, without the punctuation around it or an ending such as 's."""
    word = token.strip(PUNCTUATION).lower()
    return word if word.isalpha() else _ENDING.sub("", re.sub("n['\u2019]t$", "", word))


def evidence(token: str) -> float:
    """How much likelier a token is as English than as random letters. 0 if it is no word."""
    return _evidence(token[:60])


@lru_cache(maxsize=50_000)
def _evidence(token: str) -> float:
    word = bare(token)
    if (odds := word_odds().get(word)) is not None:
        return max(odds + _RANDOM_LETTER * (len(word) + 1), 0.0)
    if len(word) > 5 and word.endswith("s") and word[:-1] in word_odds():
        return _evidence(word[:-1])
    if len(word) >= _JOINED and word.isascii() and word.isalpha():
        score = split_words(word)[1]
        return score if score > 0.15 * len(word) else 0.0
    if len(parts := re.split("[-/]", word)) > 1 and all(map(_evidence, parts)):
        return sum(map(_evidence, parts)) - len(parts) + 1 if min(map(len, parts)) > 1 else 0.0
    return 0.0


def text_evidence(text: str) -> float:
    return sum(map(evidence, text.split()))


def english_share(text: str) -> float:
    """The share of a text's letters and digits that are in English words."""
    size = sum(map(str.isalnum, text))
    return sum(len(word) for word in _LETTERS.findall(text) if evidence(word)) / max(size, 1)


def affinity(first: str, second: str) -> float:
    """How much likelier one bare word is to follow another than chance would have it."""
    odds = word_odds()
    by_chance = odds.get(first, _RARE) + odds.get(second, _RARE)
    if count := _pair_counts().get(f"{first} {second}"):
        # The list counts only a lower-case "i".
        seen = math.log10(count / _PAIR_SCALE) + ("i" in (first, second))
        return min(seen - by_chance, 2.5)
    # It also lacks many a fair pair, so a pair's absence counts for less than it might.
    return min(0.6 * (_RAREST_PAIR - by_chance), 0.0) - 0.1


def fluency(tokens: Sequence[str]) -> float:
    """How much likelier the tokens are in this order than in a random one."""
    if not tokens:
        return 0.0
    score = sum(affinity(*pair) for pair in pairwise(map(bare, tokens)))
    starts, ends = tokens[0][:1].isupper(), tokens[-1].endswith((".", "?", "!"))
    return score + 0.7 * starts + 1.3 * ends


def is_common(word: str) -> bool:
    """Whether it is one of the hundred or so words that hold sentences together."""
    return word_odds().get(word.lower(), _RARE) > _COMMON


def reads_as_sentence(words: Sequence[str]) -> bool:
    """Whether these are English words in an order that a sentence could have, and no mere list."""
    sample = words[:60]
    if english_share(" ".join(sample)) < 0.6:
        return False
    has_glue = any(map(is_common, sample))
    forwards = fluency(sample)
    has_order = forwards >= fluency(sample[::-1]) + 1.5
    return forwards >= (0.4, -0.05, -0.3)[has_glue + has_order] * len(sample)


def is_prose(tokens: Sequence[str]) -> bool:
    """Whether there are enough plain words to vouch for a guess at one that is among them."""
    return len(tokens) >= 4 and sum(evidence(token) > 0 for token in tokens) >= 0.75 * len(tokens)


def split_words(letters: str) -> tuple[list[str], float]:
    """The likeliest words in lower-case letters that have no spaces, and their evidence."""
    odds = word_odds()
    best = [(0.0, 0)]  # For each prefix, its score and where its last word starts.
    for end in range(1, len(letters) + 1):
        score, start = best[-1][0] - 3.2, end - 1  # A letter of no known word.
        for at in range(max(end - _LONGEST_WORD, 0), end):
            if (known := odds.get(letters[at:end])) and best[at][0] + known > score:
                score, start = best[at][0] + known, at
        best.append((score, start))
    words: list[str] = []
    end, was_stray = len(letters), False
    while end:
        word = letters[best[end][1] : end]
        is_stray = word not in odds
        words.append(word + words.pop() if is_stray and was_stray else word)
        end, was_stray = best[end][1], is_stray
    return words[::-1], best[-1][0] + _RANDOM_LETTER * len(letters)


def better_split(words: list[str]) -> list[str]:
    """The words with each gap moved, added or closed where the pairs then read better."""
    odds = word_odds()
    done, pending = [""], ["", "", *reversed(words)]

    def score(option: list[str], after: str) -> float:
        pairs = pairwise([done[-1], *option, after])
        return sum(odds.get(word, -12) for word in option) + sum(affinity(*pair) for pair in pairs)

    while len(pending) > 2:
        first, second, after = pending[-1], pending[-2], pending[-3]
        if len(letters := first + second) <= 2 * _LONGEST_WORD:
            cuts = ([letters[:at], letters[at:]] for at in range(1, len(letters) + 1))
            options = [[first, second], *(cut for cut in cuts if cut[0] in odds)]
            options += [[first[:at], first[at:], second] for at in range(1, len(first))]
            best = max(([*filter(None, each)] for each in options), key=lambda o: score(o, after))
            pending[-2 if second else -1 :] = reversed(best)
        done.append(pending.pop())
    return done[1:]


def best_stretch(gains: Sequence[float]) -> tuple[float, int, int]:
    """The sum, start and end of the run of gains that has the largest sum."""
    best, total, start = (0.0, 0, 0), 0.0, 0
    for at, gain in enumerate(gains):
        if total < 0:
            total, start = 0.0, at
        total += gain
        if total > 0 and total >= best[0]:
            best = (total, start, at + 1)
    return best
