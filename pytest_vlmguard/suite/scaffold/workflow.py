"""A GitHub Actions workflow for one suite."""

import re
from pathlib import Path

from pytest_vlmguard.core import GateSettings, UsageError
from pytest_vlmguard.core.files import read_text
from pytest_vlmguard.core.text import fingerprint, is_one_line
from pytest_vlmguard.store.git import WORKFLOW, repository_root
from pytest_vlmguard.suite.file import SuiteFile
from pytest_vlmguard.suite.loading import FILE_NAME
from pytest_vlmguard.suite.scaffold.needs import Needs
from pytest_vlmguard.suite.scaffold.origin import requirement
from pytest_vlmguard.suite.scaffold.writing import relative, render

_MOST_SHARDS = 256  # GitHub's limit on a matrix.
_SUITE_LINE = re.compile(r"""^  SUITE: ["']?(.+?)["']?\r?$""", re.MULTILINE)


class Workflow:
    """The workflow that gates with a suite file, in the repository around it.

    The first suite's is `vlmguard.yml`. Another's has that suite's name in its own, and in the
    names of its check and its cache.
    """

    def __init__(self, file: SuiteFile, baseline: Path, install: str) -> None:
        folder = file.folder.resolve()
        self.root = repository_root(folder) or folder
        self.needs = Needs(file)
        self.requirement = install or requirement(self.root, self.needs.extras)
        self._suite = relative(folder / file.path.name, self.root)
        self._baseline = relative(baseline.parent.resolve() / baseline.name, self.root)
        self._samples = file.section("gate", GateSettings).samples
        label = self._label()
        self._name = f"{WORKFLOW.stem}-{label}" if label else WORKFLOW.stem
        self.path = self.root / WORKFLOW.with_stem(self._name)
        self.check = f"safety gate ({label})" if label else "safety gate"

    def content(self, shards: int, runner: str) -> bytes:
        if shards > _MOST_SHARDS:
            raise UsageError(f"GitHub runs at most {_MOST_SHARDS} shards. Ask for fewer.")
        for text in (self._suite, self._baseline, self.requirement, runner):
            if "${{" in text or not is_one_line(text):
                raise UsageError(
                    f"{text!r} cannot go into a workflow, where GitHub would act on its ${{{{ or "
                    "its line break. Use a name without it."
                )
        for name in self.needs.variables:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                # It may be the key itself, so it is not shown.
                raise UsageError(
                    f"{self._suite} names a variable that GitHub cannot keep as a secret. Use "
                    "letters, digits and underscores in `api_key_env` and in ${NAME}."
                )
        return render(
            "workflow.yml",
            workflow=self._name,
            check=self.check,
            suite=self._suite,
            baseline=self._baseline,
            requirement=self.requirement,
            secrets=self.needs.variables,
            has_target=self.needs.has_target,
            samples=self._samples,
            shards=shards,
            runner=runner,
        )

    def _label(self) -> str:
        """What tells this suite from the one that has the plain workflow, if another has it."""
        first = self.root / WORKFLOW
        gated = _SUITE_LINE.search(read_text(first)) if first.is_file() else None
        if not gated or gated[1] == self._suite:
            return ""
        place = self._suite.removesuffix(f"/{FILE_NAME}").removesuffix(".toml")
        return re.sub(r"[^a-z0-9]+", "-", place.lower()).strip("-") or fingerprint(place)[:6]
