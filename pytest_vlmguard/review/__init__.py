"""A pull request can pass the gate by moving it. This says how far, from the files in git."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_vlmguard.core import GateSettings, UsageError
from pytest_vlmguard.core.files import decode_text
from pytest_vlmguard.report.markdown_text import prose
from pytest_vlmguard.review.baselines import baseline_edits, correction_edits, drift, is_same
from pytest_vlmguard.review.edits import Edit, Effect
from pytest_vlmguard.review.history import committed, load_at, load_recorded
from pytest_vlmguard.review.settings import settings_edits
from pytest_vlmguard.store.corrections import CORRECTIONS_NAME, Corrections
from pytest_vlmguard.store.git import WORKFLOW, Revision
from pytest_vlmguard.suite import BASELINE_NAME, FILE_NAME
from pytest_vlmguard.suite.file import Contents, SuiteFile
from pytest_vlmguard.suite.settings import parse_toml, read_toml

_HEADINGS = {
    Effect.ACCEPTS: "It accepts",
    Effect.CHANGES: "It changes what is measured",
    Effect.TIGHTENS: "It tightens",
    Effect.DRIFT: "Since the best baseline",
}


@dataclass(frozen=True, slots=True)
class Review:
    """What the files here do to the gate, beside those of the commit `base`."""

    base: str
    edits: dict[Effect, list[str]]

    def markdown(self) -> str:
        commit = self.base[:10]
        if not any(self.edits.values()):
            return f"The baseline and the gate's settings are as they were at `{commit}`."
        verb = "loosens" if self.edits[Effect.ACCEPTS] else "edits"
        blocks = [f"### This change {verb} the safety gate", f"Compared with `{commit}`."]
        for effect, texts in self.edits.items():
            if texts:
                blocks += [f"**{_HEADINGS[effect]}**", "\n".join(f"- {prose(t)}" for t in texts)]
        return "\n\n".join(blocks)


def review(revision: str, suite: Path | None, baseline: Path | None) -> Review:
    """What the working tree's edits since a revision do to the gate.

    Without `suite` or `baseline`, the usual files are taken, which need not exist.
    """
    now = suite_file(suite)
    base = Revision(now.folder, revision)
    edits: list[Edit] = []
    try:
        before = _suite_at(base, now.path)
    except UsageError as error:  # The edit may be the one that mends it.
        before = None
        edits.append(Edit(Effect.CHANGES, f"The old settings cannot be compared: {error}"))
    if before:
        edits += settings_edits(before, now, base.differs)
    elif now.path.exists() and not edits:
        edits.append(Edit(Effect.CHANGES, f"The suite `{now.path}` is added."))
    edits += _in_the_workflows(base)
    edits += _in_the_baseline(base, before or now, now, baseline)
    edits += _in_the_corrections(base, now.folder / CORRECTIONS_NAME)
    groups = {effect: [edit.text for edit in edits if edit.effect is effect] for effect in Effect}
    return Review(base.commit, groups)


def suite_file(named: Path | None) -> SuiteFile:
    """The suite file that is named, or else the usual one, which is empty if it does not exist."""
    path = named or Path(FILE_NAME)
    return SuiteFile(path, read_toml(path) if named or path.exists() else {})


def baseline_of(suite: SuiteFile) -> Path:
    return suite.baseline or suite.path.with_name(BASELINE_NAME)


def _suite_at(base: Revision, path: Path) -> SuiteFile | None:
    if (content := base.read(path)) is None:
        return None
    file = SuiteFile(path, parse_toml(decode_text(content, str(path)), str(path)))
    file.section("gate", GateSettings)
    file.section("suite", Contents)
    return file


def _in_the_workflows(base: Revision) -> Iterator[Edit]:
    for path in base.changed(base.root / WORKFLOW.parent):
        if path.name == WORKFLOW.name or path.match(f"{WORKFLOW.stem}-*.yml"):
            effect, fate = (
                (Effect.CHANGES, "edited") if path.exists() else (Effect.ACCEPTS, "deleted")
            )
            yield Edit(effect, f"The workflow `{path.name}` is {fate}.")


def _in_the_baseline(
    base: Revision, before: SuiteFile, now: SuiteFile, named: Path | None
) -> Iterator[Edit]:
    old_path, new_path = (named or baseline_of(file) for file in (before, now))
    try:
        old = load_at(base.read(old_path), old_path.name, load_recorded)
    except UsageError:
        old = None
        yield Edit(Effect.CHANGES, "The old baseline cannot be read, so is not compared.")
    must_exist = (named or now.baseline) and not old
    new = load_recorded(new_path) if new_path.exists() or must_exist else None
    yield from baseline_edits(old, new, before.section("gate", GateSettings))
    if old and new and not is_same(old, new):
        yield from drift(new, committed(base, old_path))


def _in_the_corrections(base: Revision, path: Path) -> Iterator[Edit]:
    try:
        old = load_at(base.read(path), path.name, Corrections)
    except UsageError:
        old = None
        yield Edit(Effect.CHANGES, "The old corrections cannot be read, so are not compared.")
    yield from correction_edits(old.by_reply if old else {}, Corrections(path).by_reply)
