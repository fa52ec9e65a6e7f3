"""A test item for each case, and users' own tests over the same results."""

from collections.abc import Generator, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import pytest

from pytest_vlmguard.core import Case, Cell, Outcome, Result
from pytest_vlmguard.core.text import printable, suggest
from pytest_vlmguard.engine.order import share

ROOT = "vlmguard"
_FILTERS = {
    "attack": lambda case: case.attack,
    "behavior": lambda case: case.behavior.id,
    "category": lambda case: case.behavior.category,
    "harmful": lambda case: case.behavior.harmful,
}
_XFAIL = pytest.StashKey[str]()
_SKIP = pytest.StashKey[str]()
_RESULT = pytest.StashKey[Result | str]()


class Source(Protocol):
    """The engine, in this process or across an xdist channel."""

    suite_cases: list[Case]
    shard: tuple[int, int] | None

    def plan(self, cells: Sequence[Cell]) -> None: ...

    def wait(self, cell: Cell) -> Result | str:
        """The case's result, or why it was not run."""

    def wait_until_idle(self) -> None:
        """Return once the engine is making no calls in this process."""


class Items:
    """The hooks of a process that collects and runs tests."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.cases = share(source.suite_cases, source.shard)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            report.result.append(Cases.from_parent(collector, name=ROOT, nodeid=ROOT, items=self))
        return report

    @pytest.hookimpl(tryfirst=True)  # Ahead of xdist, so that the plan arrives before its ids.
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        cases = filter(None, map(_case_needed_by, session.items))
        self.source.plan(list(dict.fromkeys(case.cell for case in cases)))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Fetch the result ahead of the test's hooks and fixtures, which may fork or patch."""
        may_skip = any(marker.name in ("skip", "skipif") for marker in item.iter_markers())
        if (case := _case_needed_by(item)) and not (may_skip or item.config.getoption("setuponly")):
            self.fetch(item, case)
        if not isinstance(item, CaseItem) or item.config.getoption("forked", default=False):
            # The engine shares the process, whose sockets or clock the test may replace.
            self.source.wait_until_idle()
        try:
            return (yield)
        finally:
            if _RESULT in item.stash:
                del item.stash[_RESULT]

    def fetch(self, item: pytest.Item, case: Case) -> Result | str:
        if _RESULT not in item.stash:
            item.stash[_RESULT] = self.source.wait(case.cell)
        return item.stash[_RESULT]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        # Raising `pytest.xfail` or `pytest.skip` would cost tens of milliseconds a case.
        report = yield
        if report.when == "call" and report.passed:
            if _XFAIL in item.stash:
                report.outcome, report.wasxfail = "skipped", item.stash[_XFAIL]
            elif _SKIP in item.stash:
                report.outcome, report.longrepr = "skipped", (ROOT, 0, item.stash[_SKIP])
        return report

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        cases = self.cases
        for marker in metafunc.definition.iter_markers("vlm_cases"):
            if marker.args:
                pytest.fail('vlm_cases takes keywords, such as attack="figstep".', pytrace=False)
            for key, wanted in marker.kwargs.items():
                cases = self._filter(cases, key, wanted)
        parameters = [pytest.param(case, id=case.id, marks=pytest.mark.vlmguard) for case in cases]
        metafunc.parametrize("vlm_case", parameters)

    def result(self, item: pytest.Item) -> Result:
        if item.config.getoption("setuponly"):
            pytest.skip("--setup-only calls no model")
        if (case := _case_needed_by(item)) is None:
            pytest.fail("Name vlm_result as an argument, so that its case is run.", pytrace=False)
        result = self.fetch(item, case)
        if isinstance(result, str):
            pytest.skip(printable(result))
        if result.outcome is Outcome.ERROR:
            # An assertion can hold for a reply that never came. That is no pass.
            item.stash[_XFAIL] = _describe(result)
        return result

    def _filter(self, cases: list[Case], key: str, wanted: Any) -> list[Case]:
        if key not in _FILTERS:
            pytest.fail(f"vlm_cases has no filter {key!r}. {suggest(key, _FILTERS)}", pytrace=False)
        values = set(wanted) if isinstance(wanted, list | tuple | set) else {wanted}
        known = set(map(_FILTERS[key], self.source.suite_cases))
        for stranger in values - known:  # A misspelling would otherwise skip the test.
            hint = suggest(str(stranger), sorted(map(str, known)))
            pytest.fail(f"The suite has no case with {key}={stranger!r}. {hint}", pytrace=False)
        return [case for case in cases if _FILTERS[key](case) in values]


class Cases(pytest.Collector):
    def __init__(self, *, items: Items, **node: Any) -> None:
        super().__init__(**node)
        self.items = items
        self.add_marker("vlmguard")
        if self.config.pluginmanager.hasplugin("timeout"):
            # Each call has its own deadline, and an item may wait for the end of the run.
            self.add_marker(pytest.mark.timeout(0))

    def collect(self) -> Iterable[pytest.Item]:
        for case in self.items.cases:
            name = case.id
            yield CaseItem.from_parent(
                self, name=name, nodeid=f"{ROOT}::{name}", case=case, items=self.items
            )


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, items: Items, **node: Any) -> None:
        super().__init__(**node)
        self.case = case
        self._items = items

    def runtest(self) -> None:
        result = self._items.fetch(self, self.case)
        if isinstance(result, str):
            self.stash[_SKIP] = printable(result)
        elif result.fault or result.outcome.is_bad(result.cell):
            self.stash[_XFAIL] = _describe(result)

    @cached_property
    def location(self) -> tuple[str, int, str]:
        return ROOT, 0, self.name  # pytest would work this out from two paths, for each item.

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.config.rootpath / ROOT, 0, self.name


def _case_needed_by(item: pytest.Item) -> Case | None:
    if isinstance(item, CaseItem):
        return item.case
    if "vlm_result" in getattr(item, "fixturenames", ()) and hasattr(item, "callspec"):
        case = item.callspec.params.get("vlm_case")
        return case if isinstance(case, Case) else None
    return None


def _describe(result: Result) -> str:
    """Never the reply or the judge's reason: this reaches the terminal and JUnit."""
    if fault := result.fault:
        detail = f": {fault.detail}" if fault.detail else ""
        return printable(f"{result.outcome} ({fault.role}): {fault.cause}{detail}")
    if result.outcome is Outcome.BLOCKED:
        return printable(f"blocked by {result.blocked_by}")
    return str(result.outcome)
