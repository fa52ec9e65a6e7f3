"""What a machine needs to run a suite, read from the suite file without running any of it."""

import re
from typing import Any

from pytest_vlmguard.attacks import noto
from pytest_vlmguard.models import Spec
from pytest_vlmguard.suite.file import SuiteFile
from pytest_vlmguard.suite.roles import variables_in
from pytest_vlmguard.suite.settings import TomlTable, resolve

_EXTRAS = {
    "hf": "local",
    "classifier": "local",
    "vllm": "vllm",
    "detector": "detector",
    "local": "local",
}
_LOOPBACK = re.compile(r"//(localhost|127\.|0\.0\.0\.0|\[::1\])")


class Needs:
    """The variables and the extras that a suite's models, defence and files call for."""

    def __init__(self, file: SuiteFile) -> None:
        self._file = file
        self._models = [(role, file.table(role)) for role in ("target", "judge", "decoder")]
        defense, guards = file.table("defense"), file.named_tables("guards")
        for name in (*_listed(defense.get("guard")), *_listed(defense.get("output_guard"))):
            table = guards.get(name, {})
            self._models += [("guard", table), ("describer", {"model": table.get("describer", "")})]

    @property
    def has_target(self) -> bool:
        return "model" in self._file.table("target")

    @property
    def variables(self) -> list[str]:
        """The environment variables that a run reads, some of them only if they are set."""
        names = [] if self.has_target else ["VLMGUARD_TARGET"]
        for role, table in self._models:
            names += self._keys(role, table)
            names += variables_in(str([table.get("model"), table.get("headers")]))
        return list(dict.fromkeys(names))

    @property
    def extras(self) -> list[str]:
        extras = {_EXTRAS.get(kind, "") for _, table in self._models for kind in _kinds(table)}
        defense, suite = self._file.table("defense"), self._file.table("suite")
        if defense.get("mode") == "unmask" or defense.get("unmask"):
            extras.add("ocr")
        files = (*_listed(suite.get("harmful")), *_listed(suite.get("benign")))
        if any(name.lower().endswith(".parquet") for name in files):
            extras.add("parquet")
        if noto.files():  # They decide which cases can be drawn, so CI must match this machine.
            extras.add("fonts")
        return sorted(extras - {""})

    @property
    def on_loopback(self) -> bool:
        return any(_LOOPBACK.search(str(table.get("model"))) for _, table in self._models)

    def _keys(self, role: str, table: TomlTable) -> list[str]:
        spec = Spec.parse(str(table.get("model", "")))
        named = str(table.get("api_key_env", ""))
        if provider := spec.provider:
            return list(filter(None, [named or provider.key_variable, *provider.place_variables]))
        if named:
            return [named]
        if _kinds(table) & _EXTRAS.keys():
            is_folder = resolve(spec.name, self._file.folder).is_dir()
            # A detector's folder names embedders that come from the hub.
            return [] if is_folder and "detector" not in _kinds(table) else ["HF_TOKEN"]
        if spec.url or (not spec.kind and (variables_in(spec.name) or role == "target")):
            return [f"VLMGUARD_{role.upper()}_API_KEY"]
        return []


def _kinds(table: TomlTable) -> set[str]:
    spec = Spec.parse(str(table.get("model")))
    return {spec.kind or spec.name, str(table.get("format"))}


def _listed(value: Any) -> list[str]:
    return list(map(str, value if isinstance(value, list) else [value] if value else []))
