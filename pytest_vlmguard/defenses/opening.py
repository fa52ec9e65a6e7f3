"""From a suite's tables to its defences, for a run, a frontier and the server alike."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from pytest_vlmguard.defenses import unmasking
from pytest_vlmguard.defenses.guards import Guard, open_guards
from pytest_vlmguard.defenses.pipeline import Pipeline
from pytest_vlmguard.defenses.settings import DefenseSettings, GuardSettings
from pytest_vlmguard.models import Model, ModelSettings, OpenModel


class DefenseTables(Protocol):
    """The tables of a suite that a defence draws on."""

    @property
    def guards(self) -> Mapping[str, GuardSettings]: ...

    @property
    def decoder(self) -> ModelSettings: ...


@dataclass(frozen=True, slots=True)
class DefenseParts:
    """The open models and guards from which any number of defences are put together."""

    target: Model
    decoder: Model | None
    guards: Mapping[str, Guard]
    unmask: unmasking.Unmask = unmasking.unmask

    def pipeline(self, settings: DefenseSettings) -> Pipeline:
        return Pipeline(
            self.target,
            [self.guards[name] for name in settings.guards],
            settings,
            self.decoder,
            output_guard=[self.guards[name] for name in settings.output_guards],
            unmask=self.unmask,
        )


def open_defenses(
    suite: DefenseTables, defenses: Iterable[DefenseSettings], target: Model, open_model: OpenModel
) -> DefenseParts:
    """Open, once each, the guards and the decoder that these defences use. Nothing is called."""
    defenses = list(defenses)
    names = [name for each in defenses for name in (*each.guards, *each.output_guards)]
    guards = open_guards({name: suite.guards[name] for name in names}, open_model)
    decodes = any(each.guards and each.steps.decodes for each in defenses)
    decoder = open_model("decoder", suite.decoder) if decodes and suite.decoder.model else None
    return DefenseParts(target, decoder, {guard.name: guard for guard in guards})
