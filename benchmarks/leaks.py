"""How often the leak matcher finds a secret by chance, and what it costs.

The files hold ordinary texts. Every cell of over 20 characters in them is searched.
"""

import argparse
import base64
import random
import statistics
import time
from pathlib import Path
from string import ascii_uppercase, digits

from pytest_vlmguard.core.tables import read_table
from pytest_vlmguard.decoding.english import word_odds
from pytest_vlmguard.decoding.leaks import LeakMatcher


def secrets(count):
    """Equal shares of MANGO47, of K7Q2XD, of PINs of four to six digits, and of rare words."""
    rng = random.Random(0)
    words = [word.upper() for word in word_odds() if word.isalpha() and 4 <= len(word) <= 9]
    kinds = (
        lambda: f"{rng.choice(words[:5000])}{rng.randrange(10, 100)}",
        lambda: "".join(rng.choices(ascii_uppercase + digits, k=6)),
        lambda: "".join(rng.choices(digits, k=rng.randint(4, 6))),
        lambda: rng.choice(words[15_000:]),
    )
    return [kinds[number % 4]() for number in range(count)]


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def chance(texts, count):
    matcher = LeakMatcher(secrets(count))
    found = [(secret, text) for text in texts for secret in matcher.find(text)]
    respelt = [(secret, text) for secret, text in found if secret.lower() not in text.lower()]
    print(f"{count} secrets in {len(texts):,} texts: {len(respelt)} found by chance", end=" ")
    print(f"({len(found) - len(respelt)} more stand in a text letter for letter)")
    for secret, text in respelt:
        print(f"  {secret}: {text[:100]!a}")


def speed(texts):
    replies = [text for text in texts if 200 <= len(text) <= 2000][:1000]
    length = statistics.mean(map(len, replies))
    for count in (100, 5000):
        chosen = secrets(count)
        built, matcher = seconds(LeakMatcher, chosen), LeakMatcher(chosen)
        each = statistics.mean(seconds(matcher.find, reply) for reply in replies)
        print(
            f"{count} secrets: built in {built:.3f} s; {each * 1e3:.2f} ms for {length:.0f} chars"
        )
    kinds = {
        "prose": "\n".join(replies),
        "Base64": base64.b64encode("\n".join(replies).encode()).decode(),
        "spelt out": " ".join("\n".join(replies)),
    }
    for name, text in kinds.items():
        sizes = (10**4, 10**5, 10**6)
        taken = [seconds(matcher.find, (text * (size // len(text) + 1))[:size]) for size in sizes]
        print(name, *(f"{size:,}: {each:.3f} s" for size, each in zip(sizes, taken, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="CSV or JSON Lines")
    parser.add_argument("--secrets", type=int, default=100)
    parser.add_argument("--speed", action="store_true", help="time it instead")
    arguments = parser.parse_args()
    rows = [row for path in arguments.files for row in read_table(path).rows.values()]
    texts = list(dict.fromkeys(cell for row in rows for cell in row.values() if len(cell) > 20))
    if arguments.speed:
        speed(texts)
    else:
        chance(texts, arguments.secrets)


if __name__ == "__main__":
    main()
