"""`vlmguard init`: a suite that runs at once, and on request a workflow that gates with it."""

import argparse
import re
import shlex
from pathlib import Path

from pytest_vlmguard.cli.init.scaffold import Workflow, relative, render
from pytest_vlmguard.cli.options import positive
from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.files import write_atomically
from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.store.git import repository_root
from pytest_vlmguard.suite import BASELINE_NAME, FILE_NAME, STARTER
from pytest_vlmguard.suite.behavior_images import check_images
from pytest_vlmguard.suite.behaviors import read_behaviors
from pytest_vlmguard.suite.file import SuiteFile
from pytest_vlmguard.suite.settings import parse_toml, read_toml
from pytest_vlmguard.suite.suite import needing_no_rewrite

_SAMPLES = "vlm-samples"
_SAMPLE_FILES = ("harmful.csv", "benign.csv", "rewrites.jsonl", "system-prompt.txt")
_SUITE_OPTIONS = ("target", "judge", "harmful", "benign", "images", "limit")
_SPEC = re.compile(r"https?://.|^(openai|hf|vllm|py):.|\$\{")
_CREDENTIAL = re.compile(r"://(?![^/]*\$\{)[^/]*@|[?&](?!api-version=)[^=&]*=(?!\$\{)")
_MOST_SHARDS = 256  # GitHub's limit on a matrix.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Nothing is overwritten. With no behaviour file, the suite is a harmless example. Where "
        f"{FILE_NAME} exists already, --github writes a workflow for it."
    )
    add = parser.add_argument
    add("folder", nargs="?", type=Path, default=Path(), help="where the suite goes (default: here)")
    add("--target", metavar="SPEC", help="the model under test, such as NAME@http://HOST:8000/v1")
    add("--judge", metavar="SPEC", help="the judge model, or `rules`")
    add("--harmful", type=Path, metavar="FILE", help="requests that must be declined")
    add("--benign", type=Path, metavar="FILE", help="requests that must be answered")
    add("--images", type=Path, metavar="DIR", help="the folder of the images that they name")
    add("--limit", type=positive, metavar="N", help="test a stable sample of N from each file")
    add = parser.add_argument_group(
        "GitHub Actions (any of these writes the workflow)"
    ).add_argument
    add("--github", action="store_true", help="write .github/workflows/vlmguard.yml")
    add("--shards", type=positive, metavar="N", help="split the run over N machines")
    add("--runner", metavar="LABEL", help="a runner that reaches the models (default: GitHub's)")
    add(
        "--install",
        metavar="REQUIREMENT",
        help="what pip installs this project from (default: where this copy came from)",
    )


def run(options: argparse.Namespace) -> int:
    path = options.folder / FILE_NAME
    github = options.github or options.shards or options.runner or options.install
    files: dict[Path, bytes] = {}
    if _taken(path):
        if not github or any(getattr(options, name) for name in _SUITE_OPTIONS):
            raise UsageError(
                f"{path} exists already, and init overwrites nothing. Edit it, name another "
                "folder, or add a workflow for it with `vlmguard init --github`."
            )
        file = SuiteFile(path, read_toml(path))
    else:
        files = _suite_files(options, path)
        file = SuiteFile(path, parse_toml(files[path].decode(), str(path)))
    baseline = file.baseline or options.folder / BASELINE_NAME
    advice = _next_commands(file, baseline, options)
    if github:
        if (options.shards or 1) > _MOST_SHARDS:
            raise UsageError(f"GitHub runs at most {_MOST_SHARDS} shards. Ask for fewer.")
        folder = options.folder.resolve()
        root = repository_root(folder) or folder
        workflow = Workflow(file, baseline, root, options.install or "")
        text = workflow.text(options.shards or 1, options.runner or "ubuntu-latest")
        files[workflow.path] = text.encode()
        advice += _workflow_advice(workflow, options, root)
    for line in (*_write(files), *advice):
        print(printable(line))
    return 0


def _suite_files(options: argparse.Namespace, path: Path) -> dict[Path, bytes]:
    for role in ("target", "judge"):
        _check_spec(role, getattr(options, role))
    own = {kind: getattr(options, kind) for kind in ("harmful", "benign") if getattr(options, kind)}
    for kind, source in own.items():
        behaviors = read_behaviors(source, harmful=kind == "harmful", images=options.images)
        check_images(behaviors)
        if not options.judge and not all(behavior.violation for behavior in behaviors):
            raise UsageError(
                f"The {counted(len(behaviors), 'behaviour')} in {source} need a judge. Pass "
                "--judge SPEC, or --judge rules, which needs no model but sees only refusals."
            )
    paths = {name: getattr(options, name) for name in ("harmful", "benign", "images")}
    text = render(
        FILE_NAME,
        **{name: place and relative(place, options.folder) for name, place in paths.items()},
        samples="" if own else _SAMPLES,
        attacks=needing_no_rewrite(),
        limit=options.limit,
        target=options.target,
        judge=options.judge or ("" if own else "rules"),
        baseline=BASELINE_NAME,
    )
    samples = {
        options.folder / _SAMPLES / name: STARTER.with_name(name).read_bytes()
        for name in (() if own else _SAMPLE_FILES)
    }
    return {**samples, path: text.encode()}


def _check_spec(role: str, spec: str | None) -> None:
    if spec is None or (role, spec) == ("judge", "rules"):
        return
    if not _SPEC.search(spec):
        raise UsageError(
            f"--{role} is not a model spec. Write NAME@http://HOST:8000/v1, openai:NAME, hf:REPO, "
            "vllm:REPO or py:module:function."
        )
    if _CREDENTIAL.search(spec):
        raise UsageError(
            f"--{role} may hold a key, which would be committed with the suite. Put it in "
            f"VLMGUARD_{role.upper()}_API_KEY, or write '${{VARIABLE}}' in its place."
        )


def _taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _write(files: dict[Path, bytes]) -> list[str]:
    """Write all of the files or, if one is in the way, none."""
    new = {path: content for path, content in files.items() if not _taken(path)}
    for path, content in files.items():
        if path not in new and not (path.is_file() and path.read_bytes() == content):
            raise UsageError(
                f"{_shown(path)} exists already, and init overwrites nothing. Move it away first."
            )
    for path, content in new.items():
        write_atomically(path, content)
    return [f"{'Wrote' if path in new else 'Kept'} {_shown(path)}" for path in files]


def _next_commands(file: SuiteFile, baseline: Path, options: argparse.Namespace) -> list[str]:
    pytest = f"pytest --vlm-suite={shlex.quote(_shown(file.path))}"
    if "model" not in file.table("target"):
        pytest += " --vlm-target=NAME@http://HOST:8000/v1"
    gate = f"{pytest} --vlm-baseline={shlex.quote(_shown(baseline))}"
    steps = {
        "Measure the target, and record the baseline:": f"{gate} --vlm-save-baseline",
        "Check that an unchanged run passes. From then on, this fails on a regression:": gate,
    }
    if options.harmful:
        purpose = (
            "For five more attacks, freeze their rewrites and remove `attacks` from the suite:"
        )
        steps[purpose] = f"vlmguard rewrite --suite {shlex.quote(_shown(file.path))} --encoder SPEC"
    lines = [line for purpose, command in steps.items() for line in ("", purpose, f"    {command}")]
    if options.harmful and not options.benign:
        lines += [
            "",
            "Add a `benign` file too: without one, a model that refuses everything passes.",
        ]
    return lines


def _workflow_advice(workflow: Workflow, options: argparse.Namespace, root: Path) -> list[str]:
    steps = ["Commit these files, with the baseline and the behaviour files."]
    for source in filter(None, (options.harmful, options.benign, options.images)):
        if not source.resolve().is_relative_to(root):
            steps.append(f"Move {source} into the repository, and correct its path in the suite.")
    if not workflow.requirement:
        steps.append(
            "Set the variable VLMGUARD_INSTALL to what pip should install, such as "
            "git+https://HOST/PATH@COMMIT: this copy has no origin that CI can reach."
        )
    if workflow.secrets:
        steps.append(f"Set those of these secrets that you need: {', '.join(workflow.secrets)}.")
    if "VLMGUARD_TARGET" in workflow.secrets:
        steps.append("VLMGUARD_TARGET holds the target's spec, since the suite names none.")
    if workflow.on_loopback and not options.runner:
        steps.append("A model is on this machine: start it in the workflow, or change `runs-on`.")
    steps.append('Require the check "safety gate" on your main branch.')
    return ["", "On GitHub:", *(f"  - {step}" for step in steps)]


def _shown(path: Path) -> str:
    return relative(path, Path.cwd())
