"""A detector's figures as lines for the terminal."""

from collections.abc import Mapping

from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.detector.attack_rates import AttackRates
from pytest_vlmguard.detector.evaluation import FEWEST_TO_TRUST, Evaluation, Separation
from pytest_vlmguard.detector.examples import PLAIN
from pytest_vlmguard.report.tables import text_table
from pytest_vlmguard.report.wording import NOTHING, clipped, percent, span
from pytest_vlmguard.stats.summary import Rate

_NAME_WIDTH = 30


def evaluation_lines(figures: Evaluation) -> list[str]:
    lines = [
        f"{counted(figures.n, 'row')}, the {figures.model} model",
        f"Naming the label: accuracy {percent(figures.accuracy)}, "
        f"macro recall {percent(figures.macro_recall)}",
        f"Harmful against benign: AUC {_decimal(figures.auc)}, "
        f"recall at 1% false alarms {percent(figures.recall_at_1pct)}",
        f"At its threshold of {figures.threshold:.4g}: caught {_share(figures.caught)}, "
        f"false alarms {_share(figures.false_alarms)}",
        "",
        *_policies(figures),
    ]
    if list(figures.attacks) != [PLAIN]:
        lines += ["", *_separations("attack", figures.attacks)]
    if figures.sources:
        lines += ["", *_separations("source", figures.sources)]
    return [*lines, "", *figures.notes] if figures.notes else lines


def attack_rate_lines(run: AttackRates) -> list[str]:
    lines = []
    for heading, groups in (("policy", run.policies), ("attack", run.attacks)):
        rows = [
            [name, _share(row), span(row.ci), f"{row.errors:,}"] for name, row in groups.items()
        ]
        lines += ["", *_table([heading, "succeeded", "95% interval", "errors"], rows)]
    return lines


def _policies(figures: Evaluation) -> list[str]:
    header = ["policy", "rows", "trained", "recall", "precision", "F1", "flagged", "95% interval"]
    rows = [
        [
            clipped(label, _NAME_WIDTH - 2) + (" *" if row.too_few else ""),
            f"{row.n:,}",
            f"{row.trained_on:,}",
            percent(row.recall),
            percent(row.precision),
            _decimal(row.f1),
            percent(row.flagged.rate),
            span(row.flagged.ci),
        ]
        for label, row in figures.policies.items()
    ]
    lines = _table(header, rows)
    if any(row.too_few for row in figures.policies.values()):
        lines.append(f"* Too few to trust: under {FEWEST_TO_TRUST} rows here or in training.")
    return lines


def _separations(heading: str, groups: Mapping[str, Separation]) -> list[str]:
    rows = [
        [name, _share(row.caught), _share(row.false_alarms), _decimal(row.auc)]
        for name, row in groups.items()
    ]
    return _table([heading, "caught", "false alarms", "AUC"], rows)


def _share(share: Rate) -> str:
    return f"{percent(share.rate)} ({share.hits:,} of {share.n:,})" if share.n else NOTHING


def _decimal(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.3f}"


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    named = [[clipped(printable(name), _NAME_WIDTH), *cells] for name, *cells in rows]
    return text_table([header, *named], indent="")
