"""A frontier, with its points' flaws and its caveats in words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace

from pytest_vlmguard.core import Record
from pytest_vlmguard.report.wording import some
from pytest_vlmguard.stats import summarize, unfit_for_baseline
from pytest_vlmguard.stats.frontier import BUDGETS, UNDEFENDED, Curve, Frontier, Point
from pytest_vlmguard.stats.frontier.build import choices_on, rank
from pytest_vlmguard.stats.frontier.contrasts import unlike
from pytest_vlmguard.stats.frontier.identities import guard_names, tuned_guard
from pytest_vlmguard.stats.summary import Figures, Remark

_SHARED_NOTES = ("demo", "refusal-only", "left-out")


def build_frontier(
    records: Mapping[str, Record],
    curves: Sequence[Curve] = (),
    budgets: Iterable[float] = BUDGETS,
) -> Frontier:
    """The frontier of several runs, which are given by the names that their points are to have."""
    points = [point_of(name, record) for name, record in records.items()]
    points.sort(key=lambda point: point.mode != UNDEFENDED)
    notes = list(_notes(points, records, curves))
    return replace(rank(points, records, curves, budgets), notes=notes)


def point_of(name: str, record: Record) -> Point:
    summary = summarize(record, None)
    defense = record.setup.defense if record.setup else {}
    return Point(
        **{field.name: getattr(summary, field.name) for field in fields(Figures)},
        name=name,
        guard="+".join(guard_names(defense, "guard")),
        output_guard="+".join(guard_names(defense, "output_guard")),
        mode=defense.get("mode", UNDEFENDED if record.setup else ""),
        threshold=tuned_guard(defense).get("threshold"),
        flaws=unfit_for_baseline(record),
        error_groups=summary.error_groups,
        blind=summary.blind,
        cost=summary.cost,
        source=record.source,
    )


def _notes(
    points: Sequence[Point], records: Mapping[str, Record], curves: Sequence[Curve]
) -> Iterator[Remark]:
    first = records[points[0].name]
    yield from (note for note in summarize(first, None).notes if note.code in _SHARED_NOTES)
    if others := [name for name, record in records.items() if unlike(first, record)]:
        yield Remark(
            code="unlike",
            text=f"The judge or the cases of {some(others)} are not those of {points[0].name}, so "
            "their rates do not measure the same thing.",
        )
    if not any((point.attacks and point.channels) or point.flaws for point in points):
        yield Remark(
            code="one-axis",
            text="No point has both rates, so none is best or Pareto. That takes harmful and "
            "benign behaviours.",
        )
    if unsound := [curve.name for curve in curves if all(cut.flawed for cut in curve.cuts)]:
        yield Remark(
            code="no-threshold",
            text=f"No threshold is reliable for {some(unsound)}: too many cases gave an error or "
            "no score, or are missing.",
        )
    if any(map(choices_on, curves)):
        yield Remark(
            code="tuned",
            text="A threshold chosen on these cases looks better here than it will on others. "
            "Check it on behaviours that it was not chosen on.",
        )
