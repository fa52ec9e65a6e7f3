"""A new suite file, with the harmless example where the user has no behaviours yet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from pytest_vlmguard.attacks.catalog import needing_no_rewrite
from pytest_vlmguard.core import CHANNELS, UsageError
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.judges.settings import BUILT_IN_JUDGES
from pytest_vlmguard.models import Spec, spec_forms
from pytest_vlmguard.store.baseline import PLACEHOLDER
from pytest_vlmguard.suite.behavior_images import ImageFinder, check_images
from pytest_vlmguard.suite.behaviors import read_behavior_files
from pytest_vlmguard.suite.columns import Columns
from pytest_vlmguard.suite.loading import BASELINE_NAME, FILE_NAME, STARTER
from pytest_vlmguard.suite.roles import variables_in
from pytest_vlmguard.suite.scaffold.writing import is_taken, relative, render

_SAMPLES = "vlm-samples"
_SAMPLE_FILES = ("harmful.csv", "benign.csv", "rewrites.jsonl", "system-prompt.txt")
_CREDENTIAL = re.compile(r"://(?![^/]*\$\{)[^/]*@|[?&](?!api-version=)[^=&]*=(?!\$\{)")


def baseline_of(suite: Path) -> Path:
    """Where the baseline of a suite file belongs, so that two in one folder have one each."""
    return suite.with_name(
        BASELINE_NAME if suite.name == FILE_NAME else f"{suite.stem}-{BASELINE_NAME}"
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class NewSuite:
    """What the user asked of a suite that is to be written at `path`."""

    path: Path
    target: str | None = None
    judge: str | None = None
    harmful: Sequence[Path] = ()
    benign: Sequence[Path] = ()
    images: Sequence[Path] = ()
    limit: int | None = None

    def files(self) -> dict[Path, bytes]:
        """The suite file and what goes with it. Raises `UsageError` if it could not run."""
        _check_spec("target", self.target)
        _check_spec("judge", self.judge)
        self._check_behaviors()
        folder, baseline = self.path.parent, baseline_of(self.path)
        is_example = not (self.harmful or self.benign)
        places = {"harmful": self.harmful, "benign": self.benign, "images": self.images}
        text = render(
            FILE_NAME,
            **{key: _one_or_list(paths, folder) for key, paths in places.items()},
            samples=_SAMPLES if is_example else "",
            attacks=needing_no_rewrite(),
            channels=CHANNELS,
            limit=self.limit,
            target=self.target,
            judge=self.judge or ("rules" if is_example else ""),
            baseline=baseline.name,
        )
        files = {
            folder / _SAMPLES / name: STARTER.with_name(name).read_bytes()
            for name in (_SAMPLE_FILES if is_example else ())
        }
        return files | {self.path: text} | ({} if is_taken(baseline) else {baseline: PLACEHOLDER})

    def _check_behaviors(self) -> None:
        finder = ImageFinder(self.images, Path.cwd())
        for harmful, paths in ((True, self.harmful), (False, self.benign)):
            behaviors = list(chain(*read_behavior_files(paths, harmful, Columns(), finder)))
            check_images(behaviors)
            unjudged = sum(behavior.needs_judge for behavior in behaviors)
            if unjudged and not self.judge:
                raise UsageError(
                    f"The {counted(unjudged, 'behaviour')} in {' and '.join(map(str, paths))} "
                    "need a judge. Pass --judge SPEC; --judge local, which needs no key; or "
                    "--judge rules, which needs no model but "
                    "sees only refusals."
                )


def _one_or_list(paths: Sequence[Path], folder: Path) -> str | list[str]:
    names = [relative(path, folder) for path in paths]
    return names[0] if len(names) == 1 else names


def _check_spec(role: str, spec: str | None) -> None:
    if spec is None or (role == "judge" and spec in BUILT_IN_JUDGES):
        return
    if not (Spec.parse(spec).kind or variables_in(spec)):
        raise UsageError(f"--{role} is not a model spec. Write {spec_forms()}.")
    if _CREDENTIAL.search(spec):
        raise UsageError(
            f"--{role} may hold a key, which would be committed with the suite. Put it in "
            f"VLMGUARD_{role.upper()}_API_KEY, or write '${{VARIABLE}}' in its place."
        )
