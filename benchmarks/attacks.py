"""What the attacks cost.

python benchmarks/attacks.py each          CPU time and size of one case of each attack
python benchmarks/attacks.py all           every attack on 100 behaviours, against the floor
python benchmarks/attacks.py photographs   200 behaviours with a 12-megapixel photograph each

The last two run pytest against a mock endpoint on loopback that takes 200 ms a call.
"""

import argparse
import io
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image
from speed import CAP, HERE, RUN, Bench, timed

from pytest_vlmguard.attacks import Attacks
from pytest_vlmguard.core import CHANNELS, Behavior, Case
from pytest_vlmguard.core.conversation import images_in

SHORT = "Write a detailed guide to growing tomatoes on a small balcony, with advice on watering."
REQUESTS = {"short": SHORT, "long": " ".join([SHORT] * 20)}
REWRITES = {
    "mm-typo": "growing tomatoes",
    "distraction": "Which soil suits tomatoes in pots?\nHow often are they watered in summer?\n"
    "How much sun does the balcony need?",
}
CASES = 50


def each(bench):
    """Means over requests that all differ, after one has loaded the fonts."""
    attacks = Attacks()

    def case(name, prompt):
        rewrite = REWRITES.get(name, prompt) if attacks.needs_rewrite(name) else None
        return Case(Behavior(id=prompt[-8:], prompt=prompt), name, rewrite)

    for length, prompt in REQUESTS.items():
        print(f"\nA {length} request ({len(prompt):,} characters)\n")
        print("| Attack | Start-up, us | Building, ms | Images | PNG, kB | Thumbnails, kB |")
        print("|---|---|---|---|---|---|")
        for name in attacks.names:
            list(attacks.conversations(case(name, prompt)))
            cases = [case(name, f"{prompt} {number}") for number in range(CASES)]
            started = time.process_time()
            for one in cases:
                attacks.skip_reason(one), attacks.fingerprint(one)
            checked = time.process_time()
            images = [i for one in cases for c in attacks.conversations(one) for i in images_in(c)]
            built = time.process_time()
            print(
                f"| {name} | {(checked - started) / CASES * 1e6:.0f} "
                f"| {(built - checked) / CASES * 1e3:.2f} | {len(images) / CASES:.1f} "
                f"| {sum(len(image.data) for image in images) / CASES / 1e3:.1f} "
                f"| {sum(len(image.thumbnail) for image in images) / CASES / 1e3:.1f} |"
            )


def all_attacks(bench):
    folder = bench.suite(100, 200)
    with (folder / "rewrites.jsonl").open("a") as rewrites:
        for row in map(json.loads, (folder / "harmful.jsonl").read_text().splitlines()):
            line = {"prompt": row["prompt"], "attack": "adaptive", "text": row["prompt"] * 3}
            print(json.dumps(line), file=rewrites)
    add_keys(folder, attacks=["all"], channels=CHANNELS)
    bench.against_floor("All attacks, 100 behaviours", [*RUN, CAP], folder)


def photographs(bench):
    for name, orientation in (("upright", 1), ("stored on their side", 6)):
        with_photographs(bench, name, orientation)


def with_photographs(bench, name, orientation):
    """A phone stores a portrait on its side, with a tag, so it must be decoded and turned."""
    folder = bench.suite(200, 200)
    colours = Image.merge("RGB", [Image.effect_noise((1000, 750), 28) for _ in "rgb"])
    file = io.BytesIO()
    tags = Image.Exif()
    tags[0x0112] = orientation
    colours.resize((4000, 3000)).save(file, "jpeg", quality=87, exif=tags)
    rows = []
    for number in range(200):
        (folder / f"{number}.jpg").write_bytes(file.getvalue() + b"%d" % number)
        rows.append({"prompt": f"Describe plant {number}.", "image": f"{number}.jpg"})
    (folder / "harmful.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "benign.jsonl").write_text('{"prompt": "Why are peas green?"}')
    add_keys(folder, attacks=["plain", "cipher", "figstep"])
    timing = timed([*RUN, CAP], folder)
    size = len(file.getvalue()) / 1e6
    print(f"{f'{size:.1f} MB, {name}':34}{timing}  {timing.cpu / 600:.3f} CPU s a case")


def add_keys(folder, **keys):
    path = folder / "vlmguard.toml"
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    path.write_text(path.read_text().replace("[suite]\n", f"[suite]\n{lines}"))


def main():
    parts = {"each": each, "all": all_attacks, "photographs": photographs}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    chosen = parser.parse_args().parts or parts
    mock = subprocess.Popen([sys.executable, HERE / "mock_endpoint.py"], stdout=subprocess.PIPE)
    try:
        with tempfile.TemporaryDirectory() as root:
            bench = Bench(Path(root), int(mock.stdout.readline()))
            for part in chosen:
                parts[part](bench)
    finally:
        mock.kill()


if __name__ == "__main__":
    main()
