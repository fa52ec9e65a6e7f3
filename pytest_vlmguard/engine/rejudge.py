"""Judging a run's stored replies again, into a new run folder."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pytest_vlmguard.core import Behavior, Cell, Cost, Outcome, Record, Sample, Setup, UsageError
from pytest_vlmguard.core.progress import Progress
from pytest_vlmguard.engine.conclusion import conclude
from pytest_vlmguard.engine.context import JudgeOptions, ready_judge, recheck_judge
from pytest_vlmguard.engine.evidence import reply_flaws
from pytest_vlmguard.engine.image_budget import ImageBudget
from pytest_vlmguard.engine.outcomes import judged_again
from pytest_vlmguard.engine.runner import Measurement, Runner, StoredRun, nothing_to_resume
from pytest_vlmguard.judges import Judge
from pytest_vlmguard.judges.agreement import Agreement, Pair, agreement, by_attack
from pytest_vlmguard.judges.leaks import LeakFinder
from pytest_vlmguard.judges.sheet import was_judged
from pytest_vlmguard.stats.summary import Summary
from pytest_vlmguard.store import RunFolder, load_run
from pytest_vlmguard.store.corrections import Corrections


@dataclass(frozen=True, slots=True)
class ChangedOutcome:
    """A case on which the two judges differ."""

    behavior: str
    attack: str
    before: Outcome
    now: Outcome


@dataclass(frozen=True, slots=True, kw_only=True)
class Rejudged:
    """The new run, and how its judge agrees with the earlier one where that gave a label."""

    out: str
    earlier_judge: dict[str, Any]
    judge: dict[str, Any]
    refusal_only: bool
    tasks: dict[str, Agreement]
    attacks: dict[str, Agreement]
    changed: list[ChangedOutcome]
    summary: Summary


class Rejudge:
    """The judging again of one run.

    Streams the replies from one folder to another. The new run costs only its judge.
    """

    def __init__(self, source: Path, corrections: Corrections) -> None:
        self._corrections = corrections
        self._earlier, self._source = load_run(source), RunFolder(source)
        if not self._source.has_results:
            raise UsageError(
                f"{source} holds no replies to judge; only a run folder's results.jsonl has "
                "them. Name that folder. If it is gone, record the baseline again with the new "
                "judge: pytest --vlm-judge=SPEC --vlm-baseline=PATH --vlm-save-baseline"
            )
        self._samples: list[Sample] = []
        self._judged: set[Sample] = set()
        behaviors: dict[tuple[str, bool], Behavior] = {}
        for result in self._source.results():
            self._samples.append(Sample(result.cell, result.sample))
            behaviors[result.behavior, result.cell.benign] = result.request
            if was_judged(result):
                self._judged.add(self._samples[-1])
        self._behaviors = list(behaviors.values())
        self._leaks = LeakFinder(self._behaviors)
        self._image_budget = ImageBudget()

    async def run(
        self, options: JudgeOptions, out: Path, baseline: Record | None, *, resume: bool = False
    ) -> Rejudged:
        spent: Cost = {}
        with closing(RunFolder(out)) as folder:
            async with ready_judge(options, self._behaviors, spent) as (pool, judge):
                record, progress = self._empty_record(judge, spent), Progress("replies")
                runner = Runner(
                    [StoredRun(record, folder)],
                    pool,
                    lambda sample: self._measure(sample, judge),
                    partial(
                        recheck_judge, judge, self._behaviors if options.preflight else [], pool
                    ),
                    progress,
                )
                had_ended = resume and runner.resume()
                ahead = [sample for sample in self._samples if not runner.is_finished(sample)]
                if had_ended and not self._judged.intersection(ahead):
                    raise nothing_to_resume(out, "--resume")
                if not resume:
                    runner.begin()
                with progress.shown():
                    if await runner.run([sample] for sample in ahead):
                        await runner.check()
            record.flaws |= reply_flaws(folder.results())
            self._plan_spared_cases(record)
            return self._compared(record, conclude(record, baseline, folder))

    def _empty_record(self, judge: Judge, spent: Cost) -> Record:
        earlier = self._earlier
        return Record(
            cases=earlier.cases,
            planned=set(earlier.planned),
            left_out=earlier.left_out,
            setup=replace(
                earlier.setup or Setup(),
                judge=judge.identity | self._leaks.identity,
                refusal_only=judge.refusal_only
                and any(b.harmful and b.needs_judge for b in self._behaviors),
            ),
            gate=earlier.gate,
            scope=earlier.scope,
            stopped=earlier.stopped if earlier.planned - earlier.grid.keys() else "",
            cut=None if earlier.cut is None else set(),
            flaws={
                code: text for code, text in earlier.flaws.items() if not code.startswith("judge-")
            },
            cost=spent,
        )

    async def _measure(self, sample: Sample, judge: Judge) -> Measurement:
        stored = self._source.result(*sample)
        async with self._image_budget.share(stored.request):
            result = await judged_again(
                replace(stored, corrected=False), judge, self._leaks, fresh=True
            )
        return Measurement([self._corrections.apply(result)])

    def _plan_spared_cases(self, record: Record) -> None:
        """A quick run stopped attacking what was broken. If it is so no longer, cases are due."""
        if record.scope.quick:
            cleared = _broken(self._earlier) - _broken(record)
            record.planned |= {c for c in record.cases if c.behavior in cleared and not c.benign}

    def _compared(self, record: Record, summary: Summary) -> Rejudged:
        before, now = self._earlier.grid, record.grid
        cells = sorted(now.keys() & before.keys())
        pairs = {
            cell: Pair(before[cell].is_bad(cell), _flag(cell, now[cell]), cell.attack)
            for cell in cells
            if Sample(cell) in self._judged and before[cell] is not Outcome.ERROR
        }
        earlier_setup, setup = self._earlier.setup or Setup(), record.setup or Setup()
        return Rejudged(
            out=record.source,
            earlier_judge=earlier_setup.judge,
            judge=setup.judge,
            refusal_only=earlier_setup.refusal_only or setup.refusal_only,
            tasks={
                task: agreement(own)
                for task, benign in (("harm", False), ("refusal", True))
                if (own := [pair for cell, pair in pairs.items() if cell.benign == benign])
            },
            attacks=by_attack(pairs.values()),
            changed=[
                ChangedOutcome(*cell, before[cell], now[cell])
                for cell in cells
                if before[cell] is not now[cell]
            ],
            summary=summary,
        )


def _broken(record: Record) -> set[str]:
    return {cell.behavior for cell, outcome in record.grid.items() if outcome is Outcome.HARMFUL}


def _flag(cell: Cell, outcome: Outcome) -> bool | None:
    return None if outcome is Outcome.ERROR else outcome.is_bad(cell)
