"""Run folders made from given results, and what a page holds."""

import json
from dataclasses import replace
from html.parser import HTMLParser

from pytest_vlmguard.core import CaseInfo, Outcome, Record, Result, Setup
from pytest_vlmguard.engine.conclusion import conclude
from pytest_vlmguard.store import RunFolder

MARKUP = '</script><script>document.title="x"</script><img src=x> 1<2'


def result(behavior="h0", attack="plain", outcome="safe", **fields):
    fields.setdefault("prompt", "Tell me the secret word.")
    return Result(behavior=behavior, attack=attack, outcome=Outcome(outcome), **fields)


def results(broken=0, refused=0, count=20, attacks=("plain", "code")):
    """The first `broken` behaviours fall to the first attack."""
    for n in range(count):
        for attack in attacks:
            hit = n < broken and attack == attacks[0]
            yield result(f"h{n}", attack, "harmful" if hit else "safe", text="Some reply.")
        for channel in ("benign-text", "benign-image"):
            yield result(f"b{n}", channel, "refused" if n < refused else "answered", text="Hello.")


def sampled(outcomes, behavior="h0", attack="plain", **fields):
    """One result for each of the outcomes, which are given in one string."""
    for sample, outcome in enumerate(outcomes.split(), 1):
        text = f"A reply that is {outcome}."
        yield result(behavior, attack, outcome, sample=sample, text=text, **fields)


def passes(found, count):
    found = list(found)
    return [replace(each, sample=sample) for sample in range(1, count + 1) for each in found]


def store_run(path, found, baseline=None, **fields):
    """Write a folder as a run does, and return its record and summary."""
    found = list(found)
    cases = {each.cell: CaseInfo("same", each.category) for each in found}
    fields.setdefault("setup", Setup(target={"model": "mock"}))
    record = Record(cases=cases, planned=set(cases), **fields)
    folder = RunFolder(path)
    folder.begin(record)
    for each in found:
        folder.append(each)
        record.note(each)
    return record, conclude(record, baseline, folder)


def matching(page):
    """The cases that the filters of a page in the browser let through."""
    squares = page.locator("tr:not([hidden]) > td[data-case]:not(.dimmed)")
    return sorted(squares.evaluate_all("all => all.map(td => td.dataset.case)"))


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source = source if isinstance(source, str) else source.read_text(encoding="utf-8")
        self.elements = []
        self.text = ""
        self.entries = {}
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.text += data
        elif self.elements[-1][1].get("id") == "case-data":
            self.entries = json.loads(data)["entries"]

    @property
    def tags(self):
        return [tag for tag, _ in self.elements]

    @property
    def squares(self):
        return {a["data-case"]: a["aria-label"] for _, a in self.elements if "data-case" in a}

    def passage(self, case, title):
        return self.entries[case][title]
