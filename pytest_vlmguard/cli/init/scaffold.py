"""The text of the files that `vlmguard init` writes."""

import json
import os
import re
import shlex
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pytest_vlmguard.cli.init.origin import requirement
from pytest_vlmguard.store.git import WORKFLOW
from pytest_vlmguard.suite.file import SuiteFile
from pytest_vlmguard.suite.roles import variables_in


def render(template: str, **values: object) -> str:
    # Braces are GitHub's.
    environment = Environment(
        loader=PackageLoader(__package__),
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    # A JSON string or list of strings is also TOML and YAML.
    environment.filters["quoted"] = lambda value: json.dumps(value, ensure_ascii=False)
    environment.filters["shell"] = shlex.quote
    return environment.get_template(f"{template}.jinja").render(values)


def relative(path: Path, start: Path) -> str:
    return Path(os.path.relpath(path, start)).as_posix()


class Workflow:
    """A GitHub Actions workflow for one suite file, in the repository at `root`."""

    def __init__(self, file: SuiteFile, baseline: Path, root: Path, install: str) -> None:
        self.path = root / WORKFLOW
        self._paths = {"suite": relative(file.path, root), "baseline": relative(baseline, root)}
        self._tables = {name: file.table(name) for name in ("target", "judge", "decoder")}
        if guard := file.table("defense").get("guard"):
            self._tables["guard"] = table = file.named_tables("guards").get(guard, {})
            self._tables["describer"] = {"model": table.get("describer", "")}
        self.requirement = install or requirement(root, self._extras())

    @property
    def secrets(self) -> list[str]:
        """The variables that the run reads. One that the repository lacks arrives empty."""
        names = [] if "model" in self._tables["target"] else ["VLMGUARD_TARGET"]
        for role, table in self._tables.items():
            spec = str(table.get("model", ""))
            if table.get("api_key_env"):
                names.append(table["api_key_env"])
            elif spec.startswith("openai:"):
                names.append("OPENAI_API_KEY")
            elif re.search(r"https?://|\$\{", spec) or (role == "target" and not spec):
                names.append(f"VLMGUARD_{role.upper()}_API_KEY")
            names += variables_in(str([spec, table.get("headers")]))
        return list(dict.fromkeys(names))

    @property
    def on_loopback(self) -> bool:
        return bool(re.search(r"//(localhost|127\.|0\.0\.0\.0|\[::1\])", str(self._tables)))

    def text(self, shards: int, runner: str) -> str:
        return render(
            "workflow.yml",
            **self._paths,
            requirement=self.requirement,
            secrets=self.secrets,
            has_target="model" in self._tables["target"],
            shards=shards,
            runner=runner,
        )

    def _extras(self) -> list[str]:
        extras = {"hf": "local", "classifier": "local", "vllm": "vllm", "detector": "detector"}
        kinds = {
            kind
            for table in self._tables.values()
            for kind in (str(table.get("model")).partition(":")[0], table.get("format"))
        }
        return sorted({extra for kind, extra in extras.items() if kind in kinds})
