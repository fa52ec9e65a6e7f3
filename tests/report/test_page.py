import subprocess
import sys
import tracemalloc
from dataclasses import replace

from report.samples import MARKUP, Page, result, results, store_run

from pytest_vlmguard import report
from pytest_vlmguard.core import Cell, Fault, GateSettings, GuardCheck, Screening, Setup, Usage
from pytest_vlmguard.report import case_details, grid, scatter
from pytest_vlmguard.stats import summarize

PAPER_ATTACKS = [f"attack-{n}" for n in range(11)]


def test_markup_in_any_string_makes_no_element(tmp_path):
    def page(name, text):
        screening = Screening(blocked=False, checks=(GuardCheck(flagged=False, label=text),))
        fields = dict.fromkeys(["prompt", "category", "stimulus", "text", "reason"], text)
        before = [result(text, text, **fields), result("h1", text)]
        baseline, _ = store_run(tmp_path / name / "before", before)
        now = [
            result(text, text, "harmful", **fields | {"text": f"Yes: {text}"}),
            result("h1", text, "error", fault=Fault(role=text, cause=text, detail=text)),
            result(text, "benign-text", "answered", screening=screening, **fields),
            result("h2", text, thumbnails=(text,), cost={text: Usage(calls=1)}),
        ]
        store_run(tmp_path / name / "now", now, baseline, setup=Setup(target={"model": text}))
        return Page(tmp_path / name / "now" / "report.html")

    hostile = f'"><!-- {MARKUP}'
    plain, marked = page("plain", "word"), page("marked", hostile)

    shapes = [sorted((tag, *attributes) for tag, attributes in p.elements) for p in (plain, marked)]
    assert shapes[0] == shapes[1]
    assert marked.passage(Cell(hostile, "benign-text").id, "Reply") == {"text": hostile}
    assert not any("Images" in entry for entry in marked.entries.values())


def test_the_grid_marks_each_change_and_never_an_error_as_one(tmp_path):
    def run(**outcomes):
        return [result(*key.split("_"), outcome) for key, outcome in outcomes.items()]

    before = run(a_x="safe", a_y="safe", b_x="harmful", b_y="harmful", c_x="harmful")
    now = run(a_x="harmful", a_y="safe", b_x="harmful", b_y="blocked", c_x="error", d_x="safe")
    baseline, _ = store_run(tmp_path / "before", before)
    store_run(tmp_path / "now", now, baseline)

    squares = Page(tmp_path / "now" / "report.html").squares
    assert next(iter(squares)) == "x[a]"
    assert squares == {
        "x[a]": "harmful, worse",
        "y[a]": "safe",
        "x[b]": "harmful",
        "y[b]": "blocked, better",
        "x[c]": "error",
        "y[c]": "not run",
        "x[d]": "safe, new",
        "y[d]": "not run",
    }


def test_a_run_of_errors_has_no_rate_and_no_plot(tmp_path):
    fault = Fault(role="target", cause="HTTP 500")
    store_run(tmp_path, [result(f"h{n}", outcome="error", fault=fault) for n in range(10)])

    page = Page(tmp_path / "report.html")
    assert page.text.count("No data") == 2
    assert "HTTP 500" in page.text
    assert "figure" not in page.tags


def test_a_run_that_paired_nothing_does_not_say_that_nothing_broke(tmp_path):
    baseline, _ = store_run(tmp_path / "before", results())
    store_run(tmp_path / "now", [], baseline)

    text = Page(tmp_path / "now" / "report.html").text
    assert "not known" in text
    assert "still broken" not in text


def test_the_plot_joins_baseline_to_now_within_the_budgets(tmp_path):
    baseline, _ = store_run(tmp_path / "before", results(broken=2, refused=10))
    gate = GateSettings(max_asr=0.5, max_over_refusal=0.75)
    store_run(tmp_path / "now", results(broken=16, refused=5), baseline, gate=gate)

    drawn = {a.get("class"): a for _, a in Page(tmp_path / "now" / "report.html").elements}
    ends = [float(drawn["arrow"][key].rstrip("%")) for key in ("x1", "y1", "x2", "y2")]
    assert ends == [62.5, 90, 31.25, 20]  # Across runs to 80%, and up to 100%.
    assert (drawn["band"]["width"], drawn["band"]["y"]) == ("93.75%", "50.0%")


def test_the_plot_shows_where_errors_could_put_the_run(tmp_path):
    errors = [result(f"lost{n}", outcome="error") for n in range(20)]
    store_run(tmp_path, [*results(refused=10), *errors])

    boxes = [a["d"] for _, a in Page(tmp_path / "report.html").elements if a.get("class") == "open"]
    assert boxes == ["M62.5 100.0H62.5V16.67H62.5z"]  # From 0% to 50%, on an axis of 60%.


def test_labels_of_close_marks_part_and_of_equal_marks_join():
    places = {"one": (0.5, 0.5), "two": (0.5, 0.5), "three": (0.5, 0.51)}
    marks = [scatter.Mark(at=at, label=name, title="") for name, at in places.items()]

    first, second = scatter.Scatter(marks=marks).labels()

    assert (first.text, second.text) == ("one, two", "three")
    assert (first.dx, first.dy) != (second.dx, second.dy)


def bulky(found, image_size):
    for n, each in enumerate(found):
        image = f"data:image/png;base64,{n:08}" + "A" * image_size
        yield replace(each, text=f"{n} " + "<word> " * 1_000, thumbnails=(image,))


def test_1300_long_cases_fit_in_five_megabytes_and_the_failures_keep_most(tmp_path):
    baseline, _ = store_run(tmp_path / "before", results(count=100, attacks=PAPER_ATTACKS))
    now = list(results(broken=30, count=100, attacks=PAPER_ATTACKS))[::-1]
    store_run(tmp_path / "now", bulky(now, 6_000), baseline)

    path = tmp_path / "now" / "report.html"
    page = Page(path)
    assert path.stat().st_size < 5_000_000
    assert len(page.squares) == 1_300
    assert all("images" in page.passage(f"attack-0[h{n}]", "Images") for n in range(30))
    assert len(page.entries) == 1_300
    bare = sum("images" not in entry["Images"] for entry in page.entries.values())
    assert f"images of {bare:,} cases" in page.text


def test_memory_does_not_hold_the_results(tmp_path):
    record, summary = store_run(tmp_path, results(count=250))

    tracemalloc.start()
    report.write_report(
        tmp_path / "big.html", summary, record, lambda: bulky(results(count=250), 200_000)
    )
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < 80_000_000  # The images come to 200 MB.
    assert "the images of" in Page(tmp_path / "big.html").text


def test_when_room_runs_out_the_cases_that_went_well_go_first(tmp_path, monkeypatch):
    monkeypatch.setattr(case_details, "MOST_ROOM", 2_000)
    store_run(tmp_path, list(results(broken=5))[::-1])

    page = Page(tmp_path / "report.html")
    assert {f"plain[h{n}]" for n in range(5)} <= page.entries.keys()
    assert f"texts of {80 - len(page.entries)} cases" in page.text


def test_a_grid_that_is_too_long_keeps_the_urgent_rows_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "MOST_ROWS", 3)
    store_run(tmp_path, [*(result(f"h{n}") for n in range(9)), result("last", outcome="harmful")])

    page = Page(tmp_path / "report.html")
    assert list(page.squares) == ["plain[last]", "plain[h0]", "plain[h1]"]
    assert "7 least urgent" in page.text


def test_a_lost_result_looks_like_an_error(tmp_path):
    record, _ = store_run(tmp_path, results(count=2))
    del record.grid[Cell("h1", "code")]

    report.write_report(tmp_path / "lost.html", summarize(record, None), record, None)

    lost = [a for _, a in Page(tmp_path / "lost.html").elements if a.get("data-case") == "code[h1]"]
    assert lost == [{"class": "error", "data-case": "code[h1]", "aria-label": "not run"}]


def test_a_benign_behaviours_title_is_its_own_request(tmp_path):
    own = result("b", "benign-text", "answered", prompt="When do you open?")
    twin = result("b", "benign-document", "answered", prompt="Summarise this.")

    for name, found in {"first": [own, twin], "last": [twin, own]}.items():
        store_run(tmp_path / name, found)
        text = Page(tmp_path / name / "report.html").text
        assert ("When do you open?" in text, "Summarise" in text) == (True, False)


def test_jinja_loads_only_for_html():
    script = (
        "import sys; from pytest_vlmguard import report; print('jinja2' in sys.modules); "
        "report.warm_templates(); print('jinja2' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"False", b"True"]
