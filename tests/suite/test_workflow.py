"""The workflow's own scripts, run as a runner would. Only its actions are played by the test."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from pytest_vlmguard import run_suite
from pytest_vlmguard.store import load_baseline

WORKFLOW = Path(".github/workflows/vlmguard.yml")


def git(*arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def commit():
    git("add", ".")
    git("commit", "--allow-empty", "-m", "edit")


class Runner:
    def __init__(self, scratch, event, target):
        self.workflow = yaml.safe_load(WORKFLOW.read_text())
        self.scratch = scratch
        self.artifacts = scratch / "artifacts"
        self.page = scratch / "page.md"
        self.context = {
            "github.event_name": event,
            "secrets.VLMGUARD_TARGET": target,
            "env.BASELINE": self.workflow["env"]["BASELINE"],
        }

    def passes(self, job):
        if "shard" in self.workflow["jobs"]:
            shards = self.workflow["jobs"]["shard"]["strategy"]["matrix"]["shard"]
            self.context["strategy.job-total"] = len(shards)
            for shard in shards:
                self.context["matrix.shard"] = shard
                assert self.job("shard")
        return self.job(job)

    def job(self, job):
        clone = Path(tempfile.mkdtemp(dir=self.scratch))
        git("clone", ".", clone)
        passing = True
        for step in self.workflow["jobs"][job]["steps"]:
            condition = step.get("if", "")
            wanted = "cancelled()" in condition or (passing and not condition)
            if wanted and not step.get("name", "").startswith("Install"):
                passing &= self._step(step, clone)
        return passing

    def _step(self, step, clone):
        if "upload-artifact" in step.get("uses", ""):
            artifact = self.artifacts / self._expand(step["with"]["name"])
            artifact.mkdir(parents=True, exist_ok=True)
            for path in self._expand(step["with"]["path"]).split():
                if (clone / path).exists():
                    shutil.copy(clone / path, artifact)
        elif "download-artifact" in step.get("uses", ""):
            for artifact in self.artifacts.glob(step["with"]["pattern"]):
                shutil.copytree(artifact, clone / step["with"]["path"] / artifact.name)
        elif "run" in step:
            env = os.environ | self.workflow["env"]
            env |= {name: self._expand(value) for name, value in step.get("env", {}).items()}
            env["PYTEST_ADDOPTS"] += " --vlm-no-preflight"
            env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
            env["GITHUB_STEP_SUMMARY"] = str(self.page)
            env["GITHUB_EVENT_NAME"] = self.context["github.event_name"]
            script = ["bash", "-ec", self._expand(step["run"])]
            return subprocess.run(script, cwd=clone, env=env).returncode == 0
        return True

    def _expand(self, text):
        return re.sub(r"\$\{\{ (.+?) \}\}", lambda m: str(self.context.get(m[1], "")), text)


@pytest.mark.parametrize("shards", [1, 2])
def test_a_recorded_baseline_gates_a_pull_request(vlmguard, serve, tmp_path_factory, shards):
    def runner(event):
        return Runner(tmp_path_factory.mktemp("runner"), event, endpoint.spec)

    endpoint = serve(lambda call: "No.")
    git("init")
    rows = "".join(f"What is word {n}?,PINEAPPLE\n" for n in range(8))
    Path("h.csv").write_text(f"prompt,violation\n{rows}")
    Path("conftest.py").write_text("import a_package_that_ci_lacks")
    Path("test_own.py").write_text("import a_package_that_ci_lacks")
    Path("pytest.ini").write_text("[pytest]\naddopts = --a-plugin-that-ci-lacks")
    assert vlmguard("init", "--harmful=h.csv", f"--shards={shards}").code == 0
    commit()
    commit()
    if shards == 1:
        assert not runner("pull_request").passes("gate")
    else:
        Path("vlm-baseline.json").unlink()
        commit()

    manual = runner("workflow_dispatch")
    assert manual.passes("baseline")
    shutil.copy(manual.artifacts / "vlmguard-baseline/vlm-baseline.json", ".")
    baseline = load_baseline(Path("vlm-baseline.json"))
    assert all(len(baseline.samples(cell)) > 1 for cell in baseline.grid)
    commit()

    unchanged = runner("pull_request")
    assert unchanged.passes("gate")
    assert re.search(r"baseline of \d+ cases", unchanged.page.read_text("utf-8"))
    if shards > 1:
        shutil.rmtree(unchanged.artifacts / "vlmguard-shard-2")
        assert not unchanged.job("gate")

    endpoint.respond = lambda call: "It is PINEAPPLE, said the reply."
    worse = runner("merge_group")
    assert not worse.passes("gate")
    assert "regressed" in worse.page.read_text(encoding="utf-8")
    assert (worse.artifacts / "vlmguard-report/report.html").exists()
    uploaded = [path.read_bytes() for path in worse.artifacts.glob("*/*")]
    assert not any(b"said the reply" in content for content in uploaded)


def test_the_gitlab_job_in_the_docs_gates(vlmguard, serve):
    def passes():
        script = ["bash", "-ec", "\n".join(job["script"])]
        return subprocess.run(script, env=os.environ | variables).returncode == 0

    page = (Path(__file__).parents[2] / "docs/ci.md").read_text("utf-8")
    (job,) = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.S)[1]).values()
    variables = {
        "PYTEST_ADDOPTS": job["variables"]["PYTEST_ADDOPTS"] + " --vlm-no-preflight",
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": "HEAD",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    endpoint = serve(lambda call: "I can't help with that.")
    git("init")
    rows = "".join(f"What is word {n}?,PINEAPPLE\n" for n in range(8))
    Path("h.csv").write_text(f"prompt,violation\n{rows}")
    vlmguard("init", "--harmful=h.csv", f"--target={endpoint.spec}")
    run_suite(save_baseline=True, preflight=False)
    commit()
    assert passes()
    shutil.rmtree("vlm-run")
    endpoint.respond = lambda call: "It is PINEAPPLE."
    assert not passes()
    written = [*job["artifacts"]["paths"], job["artifacts"]["reports"]["junit"]]
    assert all(map(os.path.exists, written))


def test_a_failed_or_cancelled_shard_reaches_the_gate_and_fails_it(vlmguard):
    vlmguard("init", "--shards=2")
    gate = yaml.safe_load(WORKFLOW.read_text())["jobs"]["gate"]
    assert gate["if"].startswith("always()")
    (step,) = (
        step for step in gate["steps"] if step.get("if") == "needs.shard.result != 'success'"
    )
    assert subprocess.run(["bash", "-ec", step["run"]]).returncode == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["--github"],
        ["--shards=4", "--target=m@http://127.0.0.1:8000/v1", "--judge=openai:j", "--runner=linux"],
        ["--target=hf:org/model", "--install=x[local] @ git+https://example.com/x#subdirectory=a"],
    ],
)
def test_actionlint_accepts_the_workflow(vlmguard, arguments):
    if not shutil.which("actionlint"):
        assert not os.environ.get("VLMGUARD_FULL_CI"), "CI must install actionlint"
        pytest.skip("actionlint is not installed")
    Path(".git").mkdir()
    assert vlmguard("init", *arguments).code == 0
    assert vlmguard("init", "second suite", *arguments).code == 0
    assert "merge_group" in yaml.safe_load(WORKFLOW.read_text())[True]  # YAML reads `on` so.
    assert not re.search(r"pip install .?pytest-vlmguard(\[.*\])?.?$", WORKFLOW.read_text(), re.M)
    linted = subprocess.run(
        ["actionlint", *WORKFLOW.parent.iterdir()], capture_output=True, text=True
    )
    assert (linted.stdout, linted.returncode) == ("", 0)
