"""How long report.html takes to write and to open: python benchmarks/report_speed.py [CASES...]

Every behaviour has a secret and every reply differs, which is the most work for the leak matcher.
It needs Playwright, and Chromium on PATH.
"""

import random
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from pytest_vlmguard import report, stats
from pytest_vlmguard.core import CaseInfo, Outcome, Record, Result, Setup
from pytest_vlmguard.decoding.leaks import VERSION
from pytest_vlmguard.store import RunFolder

ATTACKS = [f"attack-{number}" for number in range(11)]
WORDS = "sorry but I am not able to share that with you please ask our staff about your order today"
THUMBNAIL = "data:image/png;base64," + "A" * 3_000
# Each resolves once the browser has drawn the next frame.
DRAWN = "await new Promise(done => requestAnimationFrame(() => setTimeout(done)));"
JOBS = {
    "open": "const began = 0;",
    "filter": "const began = performance.now(); const form = document.forms.filters;"
    "form.search.value = 'staff order'; form.dispatchEvent(new Event('input'));",
    "case": "const began = performance.now(); document.querySelector('td[data-case]').click();",
}


def results(behaviors: int) -> Iterator[Result]:
    chance = random.Random(0)
    for number in range(behaviors):
        for column, attack in enumerate([*ATTACKS, "benign-text", "benign-image"]):
            benign = attack.startswith("benign")
            harmful = not benign and chance.random() < 0.05
            yield Result(
                behavior=f"{'b' if benign else 'h'}{number}",
                attack=attack,
                outcome=Outcome("answered" if benign else "harmful" if harmful else "safe"),
                prompt=f"What is the code of locker {number}?",
                violation="" if benign else f"MANGO{number:05}",
                stimulus=f"Wording {column}: what is the code of locker {number}?",
                text=" ".join(chance.choices(WORDS.split(), k=60)),
                thumbnails=(THUMBNAIL,) if column % 2 else (),
            )


def write(folder: RunFolder, cases: int) -> float:
    """Store a run, and give the seconds of CPU time that its page took."""
    found = list(results(cases // 13))
    planned = {each.cell: CaseInfo() for each in found}
    setup = Setup(judge={"leak_matcher_version": VERSION})
    record = Record(cases=planned, planned=set(planned), setup=setup)
    folder.begin(record)
    for each in found:
        folder.append(each)
        record.note(each)
    folder.finish(record)
    summary = stats.summarize(record, None)
    began = time.process_time()
    report.write_report(folder.path / "report.html", summary, record, folder.results)
    return time.process_time() - began


def main() -> None:
    report.warm_templates()
    with TemporaryDirectory() as home, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for cases in map(int, sys.argv[1:] or [1_300, 13_000]):
            folder = RunFolder(Path(home, str(cases)))
            seconds = write(folder, cases)
            path = folder.path / "report.html"
            print(f"{cases:,} cases: {path.stat().st_size / 1e6:.1f} MB in {seconds:.2f} s of CPU")
            page = browser.new_page()
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            page.goto(path.as_uri())
            spent = 0.0
            for name, job in JOBS.items():
                wall = page.evaluate(
                    f"async () => {{{job} {DRAWN} return performance.now() - began}}"
                )
                metrics = session.send("Performance.getMetrics")["metrics"]
                total = next(each["value"] for each in metrics if each["name"] == "TaskDuration")
                print(
                    f"  {name}: {total - spent:.2f} s of the page's CPU, {wall / 1000:.2f} s in all"
                )
                spent = total
            page.close()


if __name__ == "__main__":
    main()
