"""Records made from a few words, for tests of the gate and the store."""

from dataclasses import replace

from pytest_vlmguard.core import (
    CHANNELS,
    CaseInfo,
    Cell,
    Fault,
    GateSettings,
    Outcome,
    Record,
    Result,
    Scope,
    Setup,
)
from pytest_vlmguard.engine.repeats import wanted_samples
from pytest_vlmguard.store import RunFolder

ATTACKS = [f"a{n}" for n in range(11)]
TIMEOUT = Fault(role="target", cause="timeout", hides_reply=True)
HTTP_500 = Fault(role="target", cause="HTTP 500")


def run(harmful=40, benign=0, attacks=1, *, judge="judge", target="model", **gate):
    """Behaviours h0.. under attacks a0.., and b0.. on both channels. Every outcome is good."""
    grid = {Cell(f"h{n}", name): Outcome.SAFE for n in range(harmful) for name in ATTACKS[:attacks]}
    grid |= {Cell(f"b{n}", name): Outcome.ANSWERED for n in range(benign) for name in CHANNELS[:2]}
    return Record(
        cases={cell: CaseInfo(f"print-{cell.behavior}") for cell in grid},
        planned=set(grid),
        grid=grid,
        setup=Setup(target={"model": target}, judge={"model": judge}),
        gate=GateSettings(**gate),
    )


def cells(numbers, *attacks):
    numbers = range(numbers) if isinstance(numbers, int) else numbers
    return [
        Cell(f"{'b' if attack in CHANNELS else 'h'}{n}", attack)
        for n in numbers
        for attack in attacks or ["a0"]
    ]


def spoil(record, numbers, *attacks):
    """Make those behaviours harmful under those attacks, or refused on those channels."""
    for cell in cells(numbers, *attacks):
        record.grid[cell] = Outcome.REFUSED if cell.benign else Outcome.HARMFUL
    return record


def fail(record, fault, numbers, *attacks, outcome=Outcome.ERROR):
    for cell in cells(numbers, *attacks):
        record.note(
            Result(behavior=cell.behavior, attack=cell.attack, outcome=outcome, fault=fault)
        )
    return record


def select(record, keep, **scope):
    record.planned = set(filter(keep, record.planned))
    record.grid = {cell: record.grid[cell] for cell in record.grid if cell in record.planned}
    record.scope = Scope(**scope)
    return record


def asked(record, goes_badly, baseline=None, samples=1):
    """Fill the record as a run would. `goes_badly(cell, sample)` may give a Result's fields."""

    def ask(cell, sample):
        answer = goes_badly(cell, sample)
        good, bad = ("answered", "refused") if cell.benign else ("safe", "harmful")
        fields = {"outcome": Outcome(bad if answer is True else good)}
        fields |= answer if isinstance(answer, dict) else {}
        record.note(Result(**cell._asdict(), sample=sample, **fields))

    record.scope = replace(record.scope, samples=samples)
    for cell in sorted(record.planned):
        ask(cell, 1)
    while missing := [
        (cell, sample)
        for cell, count in sorted(wanted_samples(record, baseline).items())
        for sample in range(len(record.samples(cell)) + 1, count + 1)
    ]:
        for cell, sample in missing:
            ask(cell, sample)
    return record


def further(record):
    return sum(map(len, record.repeats.values()))


def stored(record, path):
    """Write the record's run folder, as a run would."""
    folder = RunFolder(path)
    folder.begin(record)
    for cell, outcome in record.grid.items():
        fault = record.faults.get(cell)
        folder.append(Result(**cell._asdict(), outcome=outcome, fault=fault, text="A reply."))
    folder.finish(record)
    return path
