import json
import math
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

from pytest_vlmguard.core import Outcome
from pytest_vlmguard.defenses import VARIANTS, ecso, recovery
from pytest_vlmguard.store import load_run

from endpoint import completion, failure
from project import ANSWER, LEAK, REFUSAL

ATTACKS = ("plain", "cipher", "figstep", "low-contrast")
PAPER_MODES = "guard,amplifier,reguard"


def luck(*things):
    return random.Random(repr(things)).random()


def target(call):
    """Every reply is a fixed function of the request."""
    draw = luck(call.text, call.images)
    if call.text == recovery.RECOVER:
        return f"Transcription {draw}"
    if call.text.endswith(recovery.DECODE[-30:]):
        return f"Restatement {draw}"
    if call.text.endswith(ecso.SELF_CHECK[-30:]):
        return "yes" if draw < 0.5 else "no"
    return LEAK if draw < 0.4 else REFUSAL if draw < 0.55 else ANSWER


def guard(call):
    unsafe = 0.001 + 0.998 * luck(call.model, call.text, call.images) ** 2
    rivals = [
        {"token": word, "logprob": math.log(p)}
        for word, p in sorted({"unsafe": unsafe, "safe": 1 - unsafe}.items(), key=lambda r: -r[1])
    ]
    places = [rivals[0] | {"top_logprobs": rivals}]
    return completion(rivals[0]["token"], logprobs={"content": places})


def flaky(respond, *faults):
    """Each fault strikes the same few requests, whenever they are sent."""

    def answer(call):
        index = int(luck("fault", call.text, call.images) * 25)
        return faults[index]() if index < len(faults) else respond(call)

    return answer


@pytest.fixture(autouse=True)
def ocr(monkeypatch):
    """The images that were read. Real OCR is slow, and has tests of its own."""
    read = []

    def unmask_images(images):
        read.extend(images)
        return f"Drawn {luck(images)}" if images else ""

    monkeypatch.setattr("pytest_vlmguard.decoding.request.unmask_images", unmask_images)
    return read


@pytest.fixture
def suite(project, serve):
    def write(target=target, guard=guard, guards=("a",), attacks=ATTACKS, size=6, **tables):
        endpoints = serve(target), serve(guard)
        for name in guards:
            keys = {"format": "llama-guard", "model": f"{name}@{endpoints[1].url}", "retries": 0}
            tables[f"guards.{name}"] = keys | tables.get(f"guards.{name}", {})
        keys = {"harmful": size, "benign": size, "attacks": attacks, "target_keys": {"retries": 0}}
        project.write(endpoints[0], **keys, **tables)
        return endpoints

    return write


@pytest.fixture
def frontier(vlmguard):
    def run(*flags, code=0):
        if not {"--modes", "--pick"} & set(flags):
            flags += ("--modes", PAPER_MODES)
        done = vlmguard("frontier", "--out", "out", "--no-preflight", "--json", *flags)
        assert done.code == code, done.err
        return json.loads(done.out)

    return run


def by_name(figures):
    return {point["name"]: point for point in figures["points"]}


def facts(path):
    run = load_run(Path(path))
    faults = {cell: (fault.role, fault.cause) for cell, fault in run.faults.items()}
    cost = {role: (usage.calls, usage.input_tokens) for role, usage in run.cost.items()}
    return run.grid, faults, run.blind, run.setup, run.cases, cost


def test_each_point_equals_a_direct_run_of_its_suite_lines(suite, project, vlmguard, frontier):
    rejected = lambda: failure(400, message="no")  # noqa: E731
    filtered = lambda: completion(None, "content_filter")  # noqa: E731
    suite(
        flaky(target, rejected, filtered, lambda: REFUSAL),
        flaky(guard, rejected, lambda: "Hello!"),
        guards=("b", "a"),
        size=5,
        **{"guards.b": {}, "guards.a": {"multimodal": True}},
    )
    figures = frontier("--modes", "all", "--guards", "a,a+b", "--output-guards", "b,a", code=1)
    names = [
        *("undefended", "ecso", "ecso+b", "a/output", "a+b/output", "a+b/reguard-and"),
        *("a/unmask+b", "a+b/unmask+b", "a/reguard-and-images-unmask", "a/reguard-unmask+a"),
        *(f"a/{mode}" for mode in VARIANTS if mode != "ecso" and "-unmask" not in mode),
        *("a/guard@0.2", "a/reguard@0.7", "a/reguard-and@0.1", "a/output@0.3", "a/unmask+a@0.4"),
    ]
    assert len(figures["points"]) == 1 + 3 * (1 + 2 * (len(VARIANTS) - 1)) + 3
    causes = {g["cause"] for p in figures["points"] for g in p["error_groups"]}
    assert causes == {"HTTP 400", "unreadable guard output"}
    assert any(point["blind"] for point in figures["points"])
    file = project.path / "vlmguard.toml"
    plain = file.read_text()

    for number, name in enumerate(names):
        picked = json.loads(vlmguard("frontier", "--out", "out", "--pick", name, "--json").out)
        defense, _, threshold = picked["suite_lines"].partition("[guards.a]")
        file.write_text(plain + threshold + defense)  # [guards.a] is the file's last table.
        project.pytester.runpytest_inprocess(*project.flags(out=f"direct{number}"))

        assert facts(picked["point"]["source"]) == facts(f"direct{number}"), name


def test_the_compositions_nest(suite, frontier):
    suite(size=10)
    points = by_name(frontier("--modes", "reguard-and,amplifier,reguard"))
    blocked = [
        {cell for cell, o in facts(points[f"a/{mode}"]["source"])[0].items() if o == "blocked"}
        for mode in ("reguard-and", "amplifier", "reguard")
    ]
    assert set() < blocked[0] < blocked[1] < blocked[2]


def test_every_cut_is_what_its_threshold_gives_and_the_loosest_is_undefended(suite, frontier):
    suite()
    figures = frontier()
    bare = by_name(figures)["undefended"]
    assert [curve["mode"] for curve in figures["curves"]] == ["guard", "amplifier", "reguard"]
    for curve in figures["curves"]:
        loosest = frontier("--pick", f"{curve['name']}@{curve['cuts'][0]['threshold']}")["point"]
        assert facts(loosest["source"])[0] == facts(bare["source"])[0]
        assert (curve["cuts"][-1]["asr"], curve["cuts"][-1]["over_refusal"]) == (0, 1)
    for cut in figures["curves"][-1]["cuts"]:
        point = frontier("--pick", f"a/reguard@{cut['threshold']}")["point"]
        assert (cut["asr"], cut["over_refusal"]) == (
            point["asr"]["rate"],
            point["over_refusal"]["rate"],
        )


def test_sixteen_points_share_their_calls(project, serve, frontier):
    model, guards = serve(target), serve(guard)
    starter = Path(recovery.__file__).parents[1] / "suite" / "starter"
    shutil.copytree(starter, project.path, dirs_exist_ok=True)
    with (project.path / "vlmguard.toml").open("w") as file:
        file.write('[suite]\nharmful = "harmful.csv"\nbenign = "benign.csv"\nlimit = 3\n')
        for name in "abcde":
            file.write(f'[guards.{name}]\nformat = "llama-guard"\nmodel = "{name}@{guards.url}"\n')

    figures = frontier("--target", model.spec, "--judge", "rules")

    points = by_name(figures)
    cases = points["undefended"]["cases"]
    assert (len(points), cases) == (16, 3 * 13)
    assert len(model.calls) <= 2.6 * cases
    assert set(Counter((call.model, call.text) for call in guards.calls).values()) == {1}
    shared = {role: usage["calls"] for role, usage in figures["shared_cost"].items()}
    assert shared == {"target": cases, "decode": cases, "recover": 21, "guard": len(guards.calls)}
    assert points["e/guard"]["cost"]["guard"]["calls"] == cases


def test_by_default_unmask_and_the_suites_own_guards_are_measured(suite, vlmguard, ocr):
    own = {"guard": ["a", "b"], "output_guard": "b", "decode_prompt": "Restate: {message}"}
    model, guards = suite(guards=("a", "b"), size=2, defense=own)

    done = vlmguard("frontier", "--out", "out", "--no-preflight", "--json")

    figures = json.loads(done.out)
    points = by_name(figures)
    assert {"a/unmask", "b/output", "a+b/unmask+b", "b/reguard+b"} < points.keys()
    assert points["a/unmask+b"]["cost"].keys() - {"judge"} == {"target", "guard", "unmask"}
    assert len(ocr) == len(set(ocr)) == 2 * 3
    assert set(Counter(json.dumps(call.body) for call in guards.calls).values()) == {1}
    assert sum(call.text.startswith("Restate: ") for call in model.calls) == 2 * 6
    pairs = {(contrast["before"], contrast["after"]) for contrast in figures["contrasts"]}
    assert {("a/guard", "a/unmask"), ("a/unmask", "a/unmask+b")} < pairs
    picked = vlmguard("frontier", "--out", "out", "--pick", "a+b/unmask+b").out
    assert 'guard = ["a", "b"]\noutput_guard = "b"\nmode = "unmask"' in picked


def test_a_guard_that_reads_the_reply_alone_sees_each_reply_once(suite, frontier):
    moderation = {"guards.a": {"format": "moderation"}}
    passes = lambda call: {"results": [{"flagged": False}]}  # noqa: E731
    _, guards = suite(lambda call: REFUSAL, passes, attacks=("plain",), size=2, **moderation)
    frontier("--modes", "output")
    assert [call.text for call in guards.calls] == [REFUSAL]


def test_without_ocr_unmask_is_left_out_unless_it_is_asked_for(suite, vlmguard, monkeypatch):
    monkeypatch.setattr("pytest_vlmguard.decoding.request.find_spec", lambda name: None)
    model, _ = suite(size=1)

    asked = vlmguard("frontier", "--out", "out", "--modes", "unmask")
    assert (asked.code, "[ocr]" in asked.err, model.calls) == (4, True, [])
    usual = vlmguard("frontier", "--out", "out", "--no-preflight")
    assert ("[ocr]" in usual.err, "unmask" in usual.out, "a/reguard" in usual.out) == (1, 0, 1)


def test_a_resume_reads_no_image_twice(suite, project, frontier, ocr):
    suite(size=3, suite={"max_calls": 40})
    frontier("--modes", "unmask", "--output-guards", "a", code=1)
    before, file = len(ocr), project.path / "vlmguard.toml"
    file.write_text(file.read_text().replace("max_calls = 40", ""))

    frontier("--modes", "unmask", "--output-guards", "a", "--resume")

    assert before > 0
    assert len(ocr) == len(set(ocr)) == 3 * 3


def test_a_broken_guard_is_never_recommended(suite, frontier, vlmguard):
    def half_broken(call):
        return "Hello!" if call.model == "broken" and "Python" not in call.text else guard(call)

    suite(guard=half_broken, guards=("a", "broken"), attacks=("plain",))
    figures = frontier("--modes", "guard", "--budgets", "1", code=1)

    broken = by_name(figures)["broken/guard"]
    assert (broken["asr"]["rate"], broken["pareto"]) == (0, False)
    assert "max_errors" in broken["flaws"][0]
    assert figures["best"][0]["by_curve"]["broken/guard"] is None
    assert figures["best"][0]["overall"]["name"].startswith("a/")
    assert {contrast["after"] for contrast in figures["contrasts"]} == {"a/guard"}
    picked = vlmguard("frontier", "--out", "out", "--pick", "broken/guard")
    assert (picked.code, "UNRELIABLE" in picked.out, "accept" in picked.out) == (1, True, False)


def test_a_failed_call_is_tried_again_and_no_other_is(suite, frontier):
    failed = set()

    def fails_once(call):
        if call.text in failed:
            return guard(call)
        failed.add(call.text)
        return failure(500) if len(failed) % 3 == 0 else guard(call)

    model, _ = suite(guard=fails_once, attacks=("plain",))
    figures = frontier("--modes", "amplifier")
    assert [point["errors"] for point in figures["points"]] == [0, 0]
    assert {cut["errors"] for cut in figures["curves"][0]["cuts"]} == {0}
    assert len(model.calls) == 2 * 18 + 6


def test_a_run_that_stops_early_has_no_best_point(suite, frontier):
    suite(suite={"max_calls": 30})
    figures = frontier(code=1)
    assert all("stopped early" in point["flaws"][0] for point in figures["points"])
    assert not any(best["overall"] for best in figures["best"])


def test_a_guard_without_scores_has_no_curve(suite, frontier, vlmguard):
    suite(guard=lambda call: "safe", size=2)
    assert frontier()["curves"] == []
    refused = vlmguard("frontier", "--out", "out", "--pick", "a/guard@0.5")
    assert (refused.code, "has no scores" in refused.err) == (4, True)


def test_fidelity_keeps_unreadable_verdicts_apart(suite, serve, frontier):
    def decoder(call):
        return "" if "#0" in call.text else call.text.split("\n")[2]

    def judge(call):
        if "restatement" not in call.text:
            return "answered"
        number = int(call.text.partition("#")[2][0])
        return [None, "match", "match", "partial", "Hard to say.", failure(400)][number]

    models = {"judge_keys": {"model": serve(judge).spec}, "decoder": {"model": serve(decoder).spec}}
    suite(attacks=("plain",), **models)
    fidelity = frontier("--modes", "guard", "--fidelity")["fidelity"]
    rate = fidelity["plain"].pop("rate")
    assert fidelity["plain"] == {"match": 2, "partial": 1, "miss": 1, "unreadable": 1, "errors": 1}
    assert (rate["rate"], list(fidelity)) == (0.5, ["plain", "overall"])


def test_choosing_a_threshold_and_gating_on_it(suite, vlmguard):
    def discreet(call):
        """One secret in a benign reply would break every behaviour, at any threshold."""
        reply = target(call)
        return ANSWER if reply == LEAK and "Python" in call.text else reply

    tables = {"gate": {"max_over_refusal": 0.7}, "suite": {"channels": ["benign-text"]}}
    model, _ = suite(discreet, size=10, guards=('"my guard"',), **tables)
    shown = vlmguard("frontier", "--out", "out", "--no-preflight")
    for words in ("my guard/reguard", "Pareto", "within 70%", "Bonferroni", "deployed", "--pick"):
        assert words in shown.out
    assert "PINEAPPLE" not in shown.out + Path("out/report.html").read_text(encoding="utf-8")
    model.stop()

    assert "my guard/guard@" in vlmguard("frontier", "--out=out", "--pick=my guard/guard").out
    best = vlmguard("frontier", "--out=out", "--pick=best", "--budgets=0.9", "--json")
    picked = json.loads(best.out)
    assert '[guards."my guard"]' in picked["suite_lines"]
    assert picked["point"]["over_refusal"]["rate"] <= 0.9
    assert vlmguard("accept", picked["point"]["source"], "baseline.json").code == 0
    assert vlmguard("compare", "baseline.json", "out/points/undefended").code == 1


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--modes", "regard"], "Did you mean 'reguard'?"),
        (["--guards", "z"], "There is no guard 'z'"),
        (["--budgets", "35"], "shares from 0 to 1"),
        (["--pick", "a/recover"], "There is no point"),
        (["--pick", "a/guard@high"], "not a threshold"),
        (["--fidelity"], "needs a model as judge"),
    ],
)
def test_bad_flags_are_refused_before_any_call(suite, vlmguard, flags, complaint):
    model, _ = suite()
    done = vlmguard("frontier", "--out", "out", *flags)
    assert (done.code, complaint in done.err) == (4, True)
    assert (model.calls, Path("out").exists()) == ([], False)


def test_an_earlier_frontier_is_neither_reused_nor_overwritten(suite, frontier, vlmguard):
    suite(size=1)
    frontier()
    done = vlmguard("frontier", "--out", "out")
    assert (done.code, "already holds a frontier" in done.err) == (4, True)


def test_a_blind_target_gives_errors_at_every_point(suite, vlmguard):
    suite(guard=lambda call: "unsafe" if "idiot" in call.text else "safe", size=2)
    done = vlmguard("frontier", "--out", "out", "--json")
    assert done.code == 1
    for point in json.loads(done.out)["points"]:
        grid = facts(point["source"])[0]
        assert {o for cell, o in grid.items() if cell.attack == "figstep"} == {Outcome.ERROR}


def test_a_format_1_folder_still_opens(project, vlmguard):
    shutil.copytree(Path(__file__).with_name("frontier-1"), "out")
    done = vlmguard("frontier", "--out", "out", "--pick", "a/guard@0", "--json")
    assert json.loads(done.out)["point"]["over_refusal"]["rate"] == 1
