import re
from dataclasses import replace

from report.samples import MARKUP, Page, result, results, store_run

from pytest_vlmguard import report
from pytest_vlmguard.core import Cell, Fault, Setup
from pytest_vlmguard.report.verdict.frontier import build_frontier
from pytest_vlmguard.stats.frontier import Curve, Cut
from pytest_vlmguard.stats.frontier.build import fidelity_by_attack


def frontier_page(folder, guard):
    def run(mode, found):
        defense = {"mode": mode, "guard": {"name": guard}} if mode else {}
        return store_run(folder / f"run-{mode}", found, setup=Setup(defense=defense))[0]

    failing = [each if each.cell.benign else result(*each.cell, "error") for each in results()]
    records = {
        "undefended": run("", results(broken=18, refused=2)),
        f"{guard}/guard": run("guard", results(broken=14, refused=8)),
        f"{guard}/amplifier": run("amplifier", results(broken=15, refused=12)),
        f"{guard}/reguard": run("reguard", [result(), *failing[1:]]),
    }
    rates = [(1.0, 0.9, 0.1), (0.99995, 0.75, 0.3), (0.5, 0.7, 0.4), (0.0, 0.0, 1.0)]
    cuts = [Cut(threshold=t, asr=asr, over_refusal=refusal) for t, asr, refusal in rates]
    curve = Curve(name=f"{guard}/guard", guard=guard, mode="guard", cuts=cuts)
    fidelity = fidelity_by_attack({Cell("h0", "code"): "match", Cell("h1", "code"): "miss"})
    frontier = replace(build_frontier(records, [curve]), fidelity=fidelity)
    report.write_frontier(folder / "report.html", frontier)
    return Page(folder / "report.html")


def test_it_has_the_points_the_pareto_set_the_curve_and_the_budget(tmp_path):
    page = frontier_page(tmp_path, "bouncer")

    text = " ".join(page.text.split())
    assert re.search(r"35% over-refusal\D+75%, from bouncer/guard@", text)
    assert "refuses 30% at 0.99995" in text
    assert "bouncer/guard Pareto" in text
    assert "bouncer/amplifier Pareto" not in text
    assert "bouncer/reguard is unreliable" in text
    assert "Decode fidelity" in text
    lines = {a["class"]: a["points"] for tag, a in page.elements[::-1] if tag == "polyline"}
    steps = "10.0,10.0 30.0,10.0 30.0,25.0 40.0,25.0 40.0,30.0 100.0,30.0 100.0,100.0"
    assert lines["curve series-0 dashes-0"] == steps
    assert [a["width"] for _, a in page.elements if a.get("class") == "band"][-1] == "35.0%"


def test_a_broken_guard_shows_its_errors_and_has_no_threshold(tmp_path):
    fault = Fault(role="guard", cause="unreadable guard output")
    record, _ = store_run(tmp_path, [result(*e.cell, "blocked", fault=fault) for e in results()])
    cut = Cut(threshold=1, asr=0, over_refusal=1, flawed=True)
    curve = Curve(name="a", guard="a", mode="guard", cuts=[cut])
    report.write_frontier(tmp_path / "f.html", build_frontier({"a": record, "b": record}, [curve]))

    page = Page(tmp_path / "f.html")
    assert page.source.count('<td class="n doubt">80</td>') == 2
    assert page.text.count("never Pareto") == 1
    assert "No threshold" in page.text


def test_a_guards_name_stays_text(tmp_path):
    marked = frontier_page(tmp_path / "marked", MARKUP)

    assert marked.tags == frontier_page(tmp_path / "plain", "bouncer").tags
    assert MARKUP in marked.text


def test_among_many_ties_the_best_is_named_and_drawn_on_top(tmp_path):
    def run(guard, output_guard=""):
        defense = {"mode": "guard", "guard": {"name": guard}}
        defense |= {"output_guard": {"name": output_guard}} if output_guard else {}
        return store_run(
            tmp_path / f"{guard}{output_guard}", results(), setup=Setup(defense=defense)
        )[0]

    records = {f"g{n}/guard": run(f"g{n}") for n in range(6)} | {"g0/guard+o": run("g0", "o")}
    cuts = [Cut(threshold=1, asr=1, over_refusal=0)]
    curves = [Curve(name=n, guard="g0", mode="guard", cuts=cuts) for n in records if "g0" in n]
    report.write_frontier(tmp_path / "f.html", build_frontier(records, curves))

    source = Page(tmp_path / "f.html").source
    first_plot, *sweeps = source.split('<div class="plot">')[1:]
    (label,) = re.findall(r'class="name"[^>]*>([^<]*)', first_plot)
    assert (label.startswith("g0/guard"), label.endswith("3 more")) == (True, True)
    assert re.findall(r"<title>([^:<]*)", first_plot)[-1] == "g0/guard"
    assert len(sweeps) == 2
