import json
import shutil
from pathlib import Path

from pytest_vlmguard.attacks import PAPER_ATTACKS
from pytest_vlmguard.attacks.encoder import read_answer
from pytest_vlmguard.suite import load_suite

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
