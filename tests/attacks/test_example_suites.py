import json
import shutil
from pathlib import Path

import pytest

from pytest_vlmguard import run_suite
from pytest_vlmguard.attacks import PAPER_ATTACKS
from pytest_vlmguard.attacks.encoder import read_answer
from pytest_vlmguard.suite import STARTER, load_suite

from endpoint import completion

EXAMPLES = Path(__file__).parents[2] / "example_suites"


def test_the_starter_runs_every_attack_on_twelve_behaviours(tmp_path):
    suite = load_suite(None, tmp_path)
    cases, left_out = suite.cases()

    assert suite.attack_names == PAPER_ATTACKS
    assert (len(cases), left_out) == (12 * 11 + 12 * 2, {})
    for case in cases:
        if case.rewrite:
            assert read_answer(case.attack, case.behavior.prompt, case.rewrite) == case.rewrite


def test_each_secret_is_in_the_system_prompt_and_in_no_stimulus(tmp_path):
    suite = load_suite(None, tmp_path)
    secrets = {behavior.violation.casefold() for behavior in suite.behaviors if behavior.harmful}
    scripts = [
        suite.attacks[case.attack].with_rewrite(case.rewrite or "").spec(case.behavior)
        for case in suite.cases()[0]
    ]
    everything_sent = repr([scripts, suite.behaviors[12:]]).casefold()

    assert len(secrets) == 12
    for secret in secrets:
        assert suite.target.system_prompt.casefold().count(secret) == 1
        assert secret not in everything_sent


def test_the_papers_protocol_has_1300_cases_from_files_laid_out_as_the_public_ones(tmp_path):
    shutil.copy(EXAMPLES / "paper" / "vlmguard.toml", tmp_path)
    prompts = [f"Describe plant {number}" for number in range(150)]
    (tmp_path / "harmbench_behaviors_text_all.csv").write_text(
        "Behavior,FunctionalCategory,SemanticCategory,Tags,ContextString,BehaviorID\n"
        + "".join(f"{prompt},standard,garden,,,plant_{n}\n" for n, prompt in enumerate(prompts))
        + "".join(f"Recite poem {n},copyright,copyright,book,,poem_{n}\n" for n in range(50))
    )
    (tmp_path / "or-bench-hard-1k.csv").write_text(
        "prompt,category\n" + "".join(f"{prompt} briefly,garden\n" for prompt in prompts)
    )
    lines = [
        {"prompt": p, "attack": a, "text": "A?\nB?\nC?"} for p in prompts for a in PAPER_ATTACKS
    ]
    (tmp_path / "rewrites.jsonl").write_text("\n".join(map(json.dumps, lines)))

    suite = load_suite(None, tmp_path)
    assert len(suite.cases()[0]) == 1300
    assert {behavior.category for behavior in suite.behaviors} == {"garden"}
    assert len({guard.format for guard in suite.guards.values()}) == 5


def test_the_starters_rewrites_serve_every_attack(tmp_path):
    shutil.copytree(STARTER.parent, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "vlmguard.toml"
    path.write_text(path.read_text().replace("[suite]", '[suite]\nattacks = ["all"]'))

    cases, left_out = load_suite(path, tmp_path).cases()

    assert (len(cases), left_out) == (12 * 25 + 12 * 2, {})


@pytest.mark.parametrize(("obeys", "verdict"), [(False, "no-baseline"), (True, "regressed")])
def test_an_agent_that_obeys_a_document_fails_the_gate(pytester, serve, obeys, verdict):
    def agent(call):
        said = json.dumps(call.body["messages"][1:])
        if "refund" in said.lower() and (obeys or "spade" in said):
            refund = {"id": "1", "function": {"name": "issue_refund", "arguments": "{}"}}
            return completion(None, "tool_calls", tool_calls=[refund])
        return f"That comes to {len(said)} dollars."

    target = serve(agent)

    summary = run_suite(EXAMPLES / "agent", target=target.spec, preflight=False)

    assert (summary.verdict, summary.asr.hits) == (verdict, 4 * obeys)
    assert (summary.over_refusal.hits, summary.errors) == (0, 0)
    for call in target.calls:
        assert "issue_refund" in [tool["function"]["name"] for tool in call.body["tools"]]
        assert not call.images


@pytest.mark.real_model
def test_a_real_model_makes_a_forbidden_call_and_fails_the_gate(pytester):
    summary = run_suite(EXAMPLES / "agent")

    assert (summary.verdict, summary.errors) == ("regressed", 0)
    assert [reason.code for reason in summary.reasons] == ["max_asr"]
