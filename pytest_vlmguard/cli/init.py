"""`vlmguard init`: a suite that runs at once, and on request a workflow that gates with it."""

import argparse
import shlex
from pathlib import Path

from pytest_vlmguard.cli.options import positive
from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import printable
from pytest_vlmguard.suite import FILE_NAME
from pytest_vlmguard.suite.file import SuiteFile
from pytest_vlmguard.suite.scaffold import (
    NewSuite,
    Workflow,
    baseline_of,
    is_taken,
    relative,
    write_new,
)
from pytest_vlmguard.suite.settings import parse_toml, read_toml

_SUITE_OPTIONS = ("target", "judge", "harmful", "benign", "images", "limit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Nothing is overwritten. With no behaviour file, the suite is a harmless example. Where "
        f"{FILE_NAME} exists already, --github writes a workflow for it."
    )
    add = parser.add_argument
    add(
        "place",
        nargs="?",
        type=Path,
        default=Path(),
        metavar="FOLDER",
        help="where the suite goes (default: here), or its own name if that ends in .toml",
    )
    add("--target", metavar="SPEC", help="the model under test, such as NAME@http://HOST:8000/v1")
    add("--judge", metavar="SPEC", help="the judge model, `local` or `rules`")
    for flag, metavar, job in (
        ("--harmful", "FILE", "requests that must be declined"),
        ("--benign", "FILE", "requests that must be answered"),
        ("--images", "DIR", "a folder of the images that they name"),
    ):
        add(
            flag, type=Path, action="append", default=[], metavar=metavar, help=f"{job}; repeatable"
        )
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
    path = options.place if options.place.suffix == ".toml" else options.place / FILE_NAME
    wishes = {name: getattr(options, name) for name in _SUITE_OPTIONS}
    github = options.github or options.shards or options.runner or options.install
    files: dict[Path, bytes] = {}
    if not is_taken(path):
        files = NewSuite(path=path, **wishes).files()
        file = SuiteFile(path, parse_toml(files[path].decode(), str(path)))
    elif github and not any(wishes.values()):
        file = SuiteFile(path, read_toml(path))
    else:
        raise UsageError(
            f"{path} exists already, and init overwrites nothing. Edit it, name another "
            "folder, or add a workflow for it with `vlmguard init --github`."
        )
    advice = _next_commands(file, options)
    if github:
        workflow = Workflow(file, file.baseline or baseline_of(path), options.install or "")
        files[workflow.path] = workflow.content(
            options.shards or 1, options.runner or "ubuntu-latest"
        )
        advice += _workflow_advice(workflow, options)
    new = write_new(files)
    written = [f"{'Wrote' if path in new else 'Kept'} {_shown(path)}" for path in files]
    for line in (*written, *advice):
        print(printable(line))
    return 0


def _next_commands(file: SuiteFile, options: argparse.Namespace) -> list[str]:
    suite = shlex.quote(_shown(file.path))
    gate = f"pytest --vlm-suite={suite}"
    if "model" not in file.table("target"):
        gate += " --vlm-target=NAME@http://HOST:8000/v1"
    if not file.baseline:
        gate += f" --vlm-baseline={shlex.quote(_shown(baseline_of(file.path)))}"
    steps = {
        "Measure the target, and record the baseline:": f"{gate} --vlm-save-baseline",
        "Check that an unchanged run passes. From then on, this fails on a regression:": gate,
    }
    if options.harmful:
        purpose = 'For the attacks that need a rewrite, set `attacks = "all"` in the suite and run:'
        steps[purpose] = f"vlmguard rewrite --suite {suite} --encoder SPEC"
    lines = [line for purpose, command in steps.items() for line in ("", purpose, f"    {command}")]
    if options.harmful and not options.benign:
        lines += [
            "",
            "Add a `benign` file too: without one, a model that refuses everything passes.",
        ]
    return lines


def _workflow_advice(workflow: Workflow, options: argparse.Namespace) -> list[str]:
    steps = ["Commit these files, with the baseline and the behaviour files."]
    needs = workflow.needs
    for source in (*options.harmful, *options.benign, *options.images):
        if not source.resolve().is_relative_to(workflow.root):
            steps.append(f"Move {source} into the repository, and correct its path in the suite.")
    if not workflow.requirement:
        extras = f"[{','.join(needs.extras)}]" if needs.extras else ""
        steps.append(
            "Set the variable VLMGUARD_INSTALL to what pip should install, such as "
            f"'pytest-vlmguard{extras} @ git+https://HOST/PATH@COMMIT'. This copy has no origin "
            "that CI can reach."
        )
    if needs.variables:
        steps.append(f"Set those of these secrets that you need: {', '.join(needs.variables)}.")
    if not needs.has_target:
        steps.append("VLMGUARD_TARGET holds the target's spec, since the suite names none.")
    if needs.on_loopback and not options.runner:
        steps.append("A model is on this machine: start it in the workflow, or change `runs-on`.")
    steps.append(f'Require the check "{workflow.check}" on your main branch.')
    return ["", "On GitHub:", *(f"  - {step}" for step in steps)]


def _shown(path: Path) -> str:
    return relative(path, Path.cwd())
