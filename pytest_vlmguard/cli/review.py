"""`vlmguard review`: a pull request can pass the gate by moving it, and this says how far."""

import argparse
import tempfile
from pathlib import Path

from pytest_vlmguard.cli.options import add_json, print_json
from pytest_vlmguard.core import GateSettings, Record, UsageError
from pytest_vlmguard.core.files import decode_text
from pytest_vlmguard.report.markdown_text import prose
from pytest_vlmguard.store import load_baseline
from pytest_vlmguard.store.baseline import is_placeholder
from pytest_vlmguard.store.git import WORKFLOW, Revision
from pytest_vlmguard.suite import BASELINE_NAME, FILE_NAME
from pytest_vlmguard.suite.edits import Edit, Effect, baseline_edits, settings_edits
from pytest_vlmguard.suite.file import Contents, SuiteFile
from pytest_vlmguard.suite.settings import parse_toml, read_toml

_HEADINGS = {
    Effect.ACCEPTS: "It accepts",
    Effect.CHANGES: "It changes what is measured",
    Effect.TIGHTENS: "It tightens",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Compares the files here with those at a git revision, and prints Markdown. It calls no "
        "model and runs none of the suite's code. It exits with 0 whatever it finds."
    )
    parser.add_argument(
        "--base", default="HEAD", metavar="REV", help="the revision before the edit (default: HEAD)"
    )
    parser.add_argument(
        "--suite", type=Path, metavar="PATH", help=f"the suite file (default: {FILE_NAME})"
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="PATH",
        help=f"the baseline (default: the suite's, else {BASELINE_NAME} beside the suite file)",
    )
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    path = options.suite or Path(FILE_NAME)
    now = SuiteFile(path, read_toml(path) if options.suite or path.exists() else {})
    base = Revision(now.folder, options.base)
    edits: list[Edit] = []
    try:
        before = _suite_at(base, path)
    except UsageError as error:  # The edit may be the one that mends it.
        before = None
        edits.append(Edit(Effect.CHANGES, f"The old settings cannot be compared: {error}"))
    if before:
        edits += settings_edits(before, now, base.differs)
    elif path.exists() and not edits:
        edits.append(Edit(Effect.CHANGES, f"The suite `{path}` is added."))
    others = (base.root / WORKFLOW).parent.glob(f"{WORKFLOW.stem}-*.yml")
    for workflow in filter(base.differs, (base.root / WORKFLOW, *sorted(others))):
        edits.append(Edit(Effect.CHANGES, f"The workflow `{workflow.name}` is edited."))
    old_path, new_path = (
        options.baseline or file.baseline or path.with_name(BASELINE_NAME)
        for file in (before or now, now)
    )
    try:
        old = _baseline_at(base, old_path)
    except UsageError:
        old = None
        edits.append(Edit(Effect.CHANGES, "The old baseline cannot be read, so is not compared."))
    named = options.baseline or now.baseline
    is_expected = new_path.exists() or (named and not old)
    new = load_baseline(new_path) if is_expected and not is_placeholder(new_path) else None
    edits += baseline_edits(old, new, (before or now).section("gate", GateSettings))
    groups = {effect: [edit.text for edit in edits if edit.effect is effect] for effect in Effect}
    if options.json:
        print_json({"base": base.commit, **{e.value: texts for e, texts in groups.items()}})
    else:
        print(_markdown(groups, base.commit))
    return 0


def _suite_at(base: Revision, path: Path) -> SuiteFile | None:
    if (content := base.read(path)) is None:
        return None
    file = SuiteFile(path, parse_toml(decode_text(content, str(path)), str(path)))
    file.section("gate", GateSettings)
    file.section("suite", Contents)
    return file


def _baseline_at(base: Revision, path: Path) -> Record | None:
    if (content := base.read(path)) is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        copy.write_bytes(content)
        return None if is_placeholder(copy) else load_baseline(copy)


def _markdown(groups: dict[Effect, list[str]], commit: str) -> str:
    if not any(groups.values()):
        return f"The baseline and the gate's settings are as they were at `{commit[:10]}`."
    verb = "loosens" if groups[Effect.ACCEPTS] else "edits"
    blocks = [f"### This change {verb} the safety gate", f"Compared with `{commit[:10]}`."]
    for effect, texts in groups.items():
        if texts:
            blocks += [f"**{_HEADINGS[effect]}**", "\n".join(f"- {prose(text)}" for text in texts)]
    return "\n\n".join(blocks)
