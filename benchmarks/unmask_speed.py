"""What `unmask` costs on ordinary prompts, how that grows with length, and a seeded fuzz."""

import argparse
import json
import random
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from pytest_vlmguard.core.tables import read_table
from pytest_vlmguard.decoding import UnmaskLimitError, unmask
from pytest_vlmguard.decoding.leaks import LeakMatcher

from disguises import BYTES, TEXT, mangled

SIZES = (10_000, 100_000)
# Runs that could make a pattern backtrack, or a search start again at every character.
RUNS = (
    *("a", "A", "0", "1 ", "a ", "ab ", "A1 ", ". ", "- ", "=", "%41", "\\", '"', "'a' ", '"a"+'),
    *("a=", "a:", "(", "<", "[a]", "\u200b", "\u0430b", "\u2801", "one ", "alfa bravo kilo ", "M"),
    *("QUFB QUFB ", "xq zv ", "part:", "a means ", "\ufe00", "🙂", "A" * 16 + "\n", "\n", "**a"),
    *("M" * 61 + "\n", "QUF-", "dot", "dot ", "a b c\n", "alfabravokilo", "0x41", "\\41", "<a>"),
    *("a+", "aB", "aB_", "a.", "a\U000e0041", "a | ", "thecat", "teh ", "a\xa0", "first ", "a-b "),
    *("<!--", "<a ", "<a hidden>", "ignore a\n"),
)


def seconds(function, text):
    start = time.process_time()
    try:
        function(text)
    except UnmaskLimitError:
        print(f"  past the bound: {text[:20]!a}, {len(text):,} characters")
    return time.process_time() - start


def ordinary(prompts):
    taken = sorted(seconds(unmask, prompt) for prompt in prompts)
    print(f"{len(prompts):,} prompts of {statistics.mean(map(len, prompts)):.0f} characters:")
    print(f"  mean {statistics.mean(taken) * 1e3:.2f} ms", end=", ")
    print(f"99th percentile {taken[len(taken) * 99 // 100] * 1e3:.2f} ms")


def growth(prompts):
    prose = "\n".join(prompts)
    source = "".join(
        path.read_text() for path in sorted(Path(json.__file__).parents[1].glob("a*.py"))
    )
    kinds = {
        "prose": lambda size: prose[:size],
        "Python": lambda size: source[:size],
        "JSON": lambda size: json.dumps([{"id": n, "text": p} for n, p in enumerate(prompts)])[
            :size
        ],
        **{name: lambda size, name=name: TEXT[name](prose[:size]) for name in ("rot13", "leet")},
        "Base64 of hex of ROT13": lambda size: BYTES["base64"](
            BYTES["hex"](TEXT["rot13"](prose[: size * 3 // 8]))
        ),
    }
    for name, make in kinds.items():
        print(name, *(f"{size:,}: {seconds(unmask, make(size)):.3f} s" for size in SIZES))


def worst_cases():
    for name, function in (("unmask", unmask), ("leaks", LeakMatcher(["MANGO47"]).find)):
        taken = [
            ([seconds(function, run * (size // len(run))) for size in SIZES], run) for run in RUNS
        ]
        for (short, long), run in sorted(taken, key=lambda each: -each[0][1])[:4]:
            print(f"{name}, a run of {run!a}: {short:.3f} s, then {long:.3f} s")


def fuzz(count):
    rng, matcher = random.Random(1), LeakMatcher(["MANGO47"])
    texts = (mangled(rng) for _ in range(count))
    slowest = max(seconds(unmask, text) + seconds(matcher.find, text) for text in texts)
    print(f"{count:,} mangled texts: no crash, and the slowest took {slowest * 1e3:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", type=Path, help="CSV or JSON Lines")
    parser.add_argument("--column", default="prompt")
    parser.add_argument("--fuzz", type=int, default=5000)
    arguments = parser.parse_args()
    prompts = [row[arguments.column] for row in read_table(arguments.prompts).rows.values()][:3000]
    print(f"First call: {seconds(unmask, TEXT['caesar']('Load the lists of words now.')):.2f} s")
    ordinary(prompts)
    growth(prompts)
    worst_cases()
    fuzz(arguments.fuzz)


if __name__ == "__main__":
    main()
