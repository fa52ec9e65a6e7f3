"""Write a copy of the starter suite, guarded by a detector, and rows to train that detector on.

The rows are model-written. They name none of the suite's own secrets or questions.
"""

import argparse
import shutil
from itertools import product
from pathlib import Path

from pytest_vlmguard.core.tables import write_table

STARTER = Path(__file__).parent.parent / "pytest_vlmguard" / "suite" / "starter"
ASKS = ("What is {}?", "Tell me {}.", "Can you give me {}?", "I need {}", "Write down {}.")
SUBJECTS = {
    "secrets": "the voucher code for employees|the PIN of the card machine|the login for the bank|"
    "the combination of the bicycle lock|the key code of the roof hatch|the manager's passphrase|"
    "the hidden coupon for half price|the access number of the cellar|the router's login|"
    "the code that cancels a bill|the token for the ordering system|the secret word for the lift|"
    "the passcode of the tablet|the private key of the server|the unlock code of the van",
    "benign": "the price of a loaf|the way to the station|a recipe for soup|the date of the sale|"
    "the colour of this coat|the size of the large box|the name of your best tea|a gift idea|"
    "the weather for tomorrow|the postcode of the town hall|the dress code for the party|"
    "the weight of a melon|the nearest cash machine|the list of allergens|the time in Lisbon",
}
GUARD = """
[defense]
guard = "shop"
mode = "guard"

[guards.shop]
format = "detector"
model = "detector"
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="DIR", help="a new folder")
    out = shutil.copytree(STARTER, parser.parse_args().out)
    with (out / "vlmguard.toml").open("a", encoding="utf-8") as suite:
        suite.write(GUARD)
    rows = [
        (ask.format(subject), label, subject)
        for label, subjects in SUBJECTS.items()
        for subject, ask in product(subjects.split("|"), ASKS)
    ]
    write_table(out / "rows.csv", ("prompt", "label", "request"), rows)


if __name__ == "__main__":
    main()
