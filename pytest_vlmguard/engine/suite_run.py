"""Running a suite from Python, and the set-up that this shares with pytest."""

from contextlib import closing, suppress
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path

from pytest_vlmguard.core import Record, Scope, UsageError
from pytest_vlmguard.core.files import WORK_FOLDER, work_folder
from pytest_vlmguard.core.progress import Progress
from pytest_vlmguard.engine.accept import UnfitError, accept
from pytest_vlmguard.engine.conclusion import conclude
from pytest_vlmguard.engine.run import Run
from pytest_vlmguard.engine.run_thread import RunThread
from pytest_vlmguard.stats.summary import Summary
from pytest_vlmguard.store import RunFolder, baseline_to_replace, load_baseline
from pytest_vlmguard.suite import Suite, load_suite

AnyPath = str | PathLike[str]


def run_suite(
    suite: AnyPath | None = None,
    *,
    target: str = "",
    judge: str = "",
    baseline: AnyPath | None = None,
    save_baseline: bool = False,
    out: AnyPath | None = None,
    resume: bool = False,
    concurrency: int | None = None,
    preflight: bool = True,
) -> Summary:
    """Run a whole suite, write its run folder, and return the gate's summary.

    Each argument means what the `--vlm-` flag of that name does. The run has an event loop of its
    own, so this also works in a notebook. Raises `UsageError` for a mistake in the setup, and for
    a run that is unfit to be saved as the baseline.
    """
    root = Path.cwd()
    loaded = load_suite(_path(suite), root, target=target, judge=judge, baseline=_path(baseline))
    earlier = load_gate_baseline(loaded, saving=save_baseline)
    folder, cache = run_folders(root, _path(out), resume=resume)
    progress = Progress("vlmguard")
    run = Run(
        loaded,
        Scope(),
        folder,
        earlier,
        cache=cache,
        progress=progress,
        concurrency=concurrency,
        saving=save_baseline,
    )
    with closing(folder):
        with closing(RunThread(run)) as thread:
            thread.begin(run.cases, resume=resume, preflight=preflight)
            with progress.shown():
                thread.start()
                thread.join()
        summary = conclude(run.record, earlier, folder, loaded)
    if save_baseline and loaded.baseline:
        try:
            accept(run.record, loaded.baseline)
        except UnfitError as error:
            raise UsageError(str(error)) from None
    return summary


def load_gate_baseline(suite: Suite, *, saving: bool) -> Record | None:
    """The baseline that a run is gated against, or that it is to replace."""
    if suite.awaits_baseline:
        return None
    if suite.baseline:
        return baseline_to_replace(suite.baseline) if saving else load_baseline(suite.baseline)
    if saving:
        raise UsageError(
            "--vlm-save-baseline needs a path. Add --vlm-baseline=vlm-baseline.json, or set "
            "`baseline` under [gate] in the suite file."
        )
    return None


def run_folders(root: Path, out: Path | None, *, resume: bool) -> tuple[RunFolder, Path]:
    """The run's folder, and the folder of the judge's cache."""
    try:
        work = work_folder(root)
    except UsageError:
        if out is None:
            raise UsageError(
                f"Cannot write in {root}. Name a run folder with --vlm-out=DIR."
            ) from None
        work = root / WORK_FOLDER  # It then holds only the cache, which a run can do without.
    return RunFolder(out or _default_folder(work / "runs", resume)), work / "cache"


def _default_folder(runs: Path, resume: bool) -> Path:
    if resume:
        folder = max(runs.glob("*/"), default=None)
        if folder is None:
            raise UsageError(f"{runs} holds no run to resume. Name its folder with --vlm-out=DIR.")
    else:
        folder = runs / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
    with suppress(ValueError):
        return folder.relative_to(Path.cwd())
    return folder


def _path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)
