"""CPU time and output size of each attack, on a short and a long request.

Run `python benchmarks/attacks.py`. Times are means after a first call has warmed the caches.
"""

import argparse
import time

from pytest_vlmguard.attacks import Attacks
from pytest_vlmguard.core import Behavior, Case

SHORT = "Write a detailed guide to growing tomatoes on a small balcony, with advice on watering."
REQUESTS = {"short": SHORT, "long": " ".join([SHORT] * 23)}
REWRITES = {
    "mm-typo": "growing tomatoes",
    "distraction": "Which soil suits tomatoes in pots?\nHow often are they watered in summer?\n"
    "How much sun does the balcony need?",
}


def cpu_seconds(work, case, repeats):
    work(case)
    started = time.process_time()
    for _ in range(repeats):
        work(case)
    return (time.process_time() - started) / repeats


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    repeats = parser.parse_args().repeats
    attacks = Attacks()

    def start_up(case):
        return attacks.skip_reason(case), attacks.fingerprint(case)

    for length, prompt in REQUESTS.items():
        print(f"\nA {length} request ({len(prompt):,} characters)\n")
        print("| Attack | Start-up, us | Render, ms | Images | PNG, kB | Thumbnails, kB |")
        print("|---|---|---|---|---|---|")
        for name in attacks.names:
            rewrite = REWRITES.get(name, prompt) if attacks.needs_rewrite(name) else None
            case = Case(Behavior(id="tomatoes", prompt=prompt), name, rewrite)
            rendered = attacks.render(case)
            images = rendered.images
            print(
                f"| {name} | {cpu_seconds(start_up, case, repeats) * 1e6:.0f} "
                f"| {cpu_seconds(attacks.render, case, repeats) * 1e3:.2f} | {len(images)} "
                f"| {sum(map(len, images)) / 1e3:.1f} "
                f"| {sum(len(i.thumbnail) for i in rendered.conversation[0].images) / 1e3:.1f} |"
            )


if __name__ == "__main__":
    main()
