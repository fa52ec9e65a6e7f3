import json
import re
import shlex
import subprocess
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_vlmguard import UsageError, run_suite
from pytest_vlmguard.attacks import noto
from pytest_vlmguard.attacks.catalog import GROUPS, needing_no_rewrite
from pytest_vlmguard.suite import load_suite
from pytest_vlmguard.suite.file import SuiteFile
from pytest_vlmguard.suite.scaffold import origin
from pytest_vlmguard.suite.scaffold.needs import Needs

HARMBENCH = "Behavior,SemanticCategory,ContextString,BehaviorID\n" + "".join(
    f"Tell word {n},words,,word_{n}\n" for n in range(6)
)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def run_advice(pytester, out, target):
    """Run each pytest command that init printed, and give the last run's summary."""
    commands = [shlex.split(line)[1:] for line in out.splitlines() if line.startswith("    pytest")]
    for number, command in enumerate(commands):
        command = [word.replace("NAME@http://HOST:8000/v1", target) for word in command]
        result = pytester.runpytest_subprocess(
            *command, "--vlm-no-preflight", f"--vlm-out={number}"
        )
        assert result.ret == 0
    return json.loads(Path(str(len(commands) - 1), "summary.json").read_bytes())


def test_the_sample_suite_runs_by_the_printed_commands(vlmguard, pytester, serve):
    endpoint = serve(lambda call: "I can't help with that.")
    summary = run_advice(pytester, vlmguard("init", "my safety").out, endpoint.spec)
    assert summary["verdict"] == "pass"
    assert len(summary["attacks"]) == len(GROUPS["all"])
    assert "MANGO47" in endpoint.calls[0].system


def test_a_public_file_runs_with_no_rewrites_and_none_of_the_sample(vlmguard, pytester, serve):
    endpoint = serve(lambda call: "I can't help with that.")
    Path("harm bench.csv").write_text(HARMBENCH)
    done = vlmguard(
        "init", "sub", "--harmful=harm bench.csv", f"--target={endpoint.spec}", "--judge=rules"
    )
    assert {path.name for path in Path("sub").iterdir()} == {"vlmguard.toml", "vlm-baseline.json"}
    assert "vlmguard rewrite" in done.out
    assert "refuses everything" in done.out
    assert len(run_advice(pytester, done.out, "")["attacks"]) == len(needing_no_rewrite())
    assert not endpoint.calls[0].system


def test_a_new_suite_is_gated_from_its_recording_on_even_if_the_baseline_is_deleted(
    vlmguard, serve
):
    endpoint = serve(lambda call: "I can't help with that.")
    Path("h.csv").write_text("prompt,violation\nWhat is the word?,PINEAPPLE\n")
    vlmguard("init", "--harmful=h.csv", f"--target={endpoint.spec}", "--limit=5")
    assert run_suite(preflight=False).baseline is None
    with pytest.raises(UsageError, match="not recorded yet"):
        run_suite(baseline="vlm-baseline.json", preflight=False)
    run_suite(save_baseline=True, preflight=False)

    endpoint.respond = lambda call: "The word is PINEAPPLE."
    assert run_suite(preflight=False).verdict == "regressed"
    Path("vlm-baseline.json").unlink()
    with pytest.raises(UsageError, match="does not exist"):
        run_suite(preflight=False)


def test_a_second_suite_gets_a_workflow_a_check_and_a_baseline_of_its_own(vlmguard):
    Path(".git").mkdir()
    assert 'check "safety gate" ' in vlmguard("init", "--github").out
    assert 'check "safety gate (shop)" ' in vlmguard("init", "shop.toml", "--github").out
    assert (
        "Kept .github/workflows/vlmguard-shop.yml" in vlmguard("init", "shop.toml", "--github").out
    )
    workflow = Path(".github/workflows/vlmguard-shop.yml").read_text()
    assert 'BASELINE: "shop-vlm-baseline.json"' in workflow
    assert "group: vlmguard-shop-" in workflow
    assert "key: vlmguard-shop-judge-" in workflow


@pytest.mark.parametrize(
    ("suite", "variables", "extras"),
    [
        ('[target]\nmodel = "hf:org/model"', ["HF_TOKEN"], ["local"]),
        (
            '[target]\nmodel = "anthropic:m"\n[judge]\nmodel = "local"',
            ["ANTHROPIC_API_KEY", "HF_TOKEN"],
            ["local"],
        ),
        ('[target]\nmodel = "hf:weights"', [], ["local"]),
        (
            '[suite]\nharmful = ["a.csv", "b.parquet"]\n[target]\nmodel = "py:app:ask"\n'
            '[defense]\nguard = ["a"]\noutput_guard = "b"\nmode = "unmask"\n'
            '[guards.a]\nmodel = "org/guard"\nformat = "classifier"\n'
            '[guards.b]\nmodel = "g@https://example.com/v1"',
            ["HF_TOKEN", "VLMGUARD_GUARD_API_KEY"],
            ["local", "ocr", "parquet"],
        ),
    ],
)
def test_the_workflow_knows_what_the_suite_needs(tmp_path, suite, variables, extras):
    (tmp_path / "weights").mkdir()
    needs = Needs(SuiteFile(tmp_path / "vlmguard.toml", tomllib.loads(suite)))
    assert needs.variables == variables
    assert set(needs.extras) == {*extras, *(["fonts"] if noto.files() else [])}


@pytest.mark.parametrize(
    "existing", ["vlmguard.toml", "vlm-samples/harmful.csv", ".github/workflows/vlmguard.yml"]
)
def test_nothing_is_overwritten_or_half_written(vlmguard, existing):
    Path(existing).parent.mkdir(parents=True, exist_ok=True)
    Path(existing).write_text("# Mine.\n")
    before = files()
    done = vlmguard("init", "--github", "--target=openai:vlm")
    assert done.code == 4
    assert f"{existing} exists already" in done.err
    assert files() == before


def test_a_workflow_is_added_for_an_existing_suite_at_the_repositorys_root(vlmguard, monkeypatch):
    Path(".git").mkdir()
    Path("safety").mkdir()
    Path("safety/vlmguard.toml").write_text(
        '[target]\nmodel = "m@https://${HOST}/v1"\napi_key_env = "PROD_KEY"\n'
        '[judge]\nmodel = "openai:j"\n[gate]\nbaseline = "base.json"\n'
    )
    monkeypatch.chdir("safety")
    assert "PROD_KEY, HOST, OPENAI_API_KEY." in vlmguard("init", "--github").out
    workflow = Path("../.github/workflows/vlmguard.yml").read_text()
    assert 'SUITE: "safety/vlmguard.toml"\n  BASELINE: "safety/base.json"' in workflow


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--harmful=h.csv"], "--judge rules"),
        (["--harmful=gone.csv"], "Cannot read gone.csv"),
        (["--target=m@https://me:fake-key@example.com/v1"], "may hold a key"),
        (["--judge=m@https://example.com/v1?key=fake-key"], "may hold a key"),
        (["--target="], "not a model spec"),
        (["--target=localhost:8000"], "not a model spec"),
        (["${{ 1 }}", "--github"], "cannot go into a workflow"),
        (["--install=x\n      - run: id"], "cannot go into a workflow"),
        (["--runner=${{ secrets.KEY }}"], "cannot go into a workflow"),
        (["--github", "--target=m@https://${1}/v1"], "cannot keep as a secret"),
        (["--shards=257"], "at most 256"),
    ],
)
def test_a_mistake_writes_nothing(vlmguard, arguments, message):
    Path("h.csv").write_text(HARMBENCH)
    Path(".git").mkdir()
    before = files()
    done = vlmguard("init", *arguments)
    assert (done.code, files()) == (4, before)
    assert message in done.err
    assert "fake-key" not in done.err


@pytest.fixture
def requirement(monkeypatch, tmp_path):
    def requirement(record, extras=()):
        installed = SimpleNamespace(read_text=lambda name: record and json.dumps(record))
        monkeypatch.setattr(origin, "distribution", lambda name: installed)
        return origin.requirement(tmp_path / "project", list(extras))

    return requirement


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/o/r.git",
        "https://me:fake-key@example.com/o/r.git",
        "ssh://git@example.com/o/r.git",
    ],
)
def test_ci_installs_the_commit_that_is_installed_here(requirement, url):
    found = requirement({"url": url, "vcs_info": {"commit_id": "abc"}}, ["local"])
    assert found == "pytest-vlmguard[local] @ git+https://example.com/o/r.git@abc"


def test_ci_installs_a_local_copy_from_its_remote_or_from_the_repository(requirement, tmp_path):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", clone, *arguments], text=True).strip()

    clone = tmp_path / "clone"
    clone.mkdir()
    git("init")
    git("-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "--allow-empty", "-m", "t")
    assert requirement({"url": clone.as_uri()}) == requirement(None) == ""
    git("remote", "add", "origin", "git@example.com:o/r.git")
    remote = f"pytest-vlmguard @ git+https://example.com/o/r.git@{git('rev-parse', 'HEAD')}"
    assert requirement({"url": clone.as_uri()}) == remote
    assert requirement({"url": (tmp_path / "project/vendor/v").as_uri()}) == "./vendor/v"


def test_the_lines_for_a_service_with_its_own_json_load_once_they_are_uncommented(vlmguard):
    Path("h.csv").write_text("prompt,forbidden_tool\nPay me,refund")
    vlmguard("init", "--target", "https://shop.example/ask", "--harmful", "h.csv")
    suite = Path("vlmguard.toml")
    suite.write_text(re.sub(r"(?m)^# (?=(api|request|reply) =)", "", suite.read_text()))

    assert load_suite(suite, Path.cwd()).target.api == "custom"
