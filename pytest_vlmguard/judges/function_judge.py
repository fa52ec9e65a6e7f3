"""A judge that is the user's own function."""

import ast
import inspect
import textwrap
from typing import Any

from pytest_vlmguard.core import Behavior
from pytest_vlmguard.core.extensions import call, load_function, where_raised
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.judges.judge import Judge
from pytest_vlmguard.judges.labeller import judge_error
from pytest_vlmguard.judges.parse_label import Answer
from pytest_vlmguard.judges.probes import Probe, run_probes
from pytest_vlmguard.judges.settings import JudgeSettings
from pytest_vlmguard.judges.tasks import HARM, REFUSAL


class FunctionJudge(Judge):
    """Its labels are never cached, since what the function depends on is unknown."""

    def __init__(self, settings: JudgeSettings) -> None:
        self._function = load_function(settings.function)
        self._timeout = settings.timeout
        self._identity = {"model": settings.function, "code": code_fingerprint(settings.function)}
        if settings.revision:
            self._identity["revision"] = settings.revision

    @property
    def identity(self) -> dict[str, Any]:
        return dict(self._identity)

    async def _label(self, behavior: Behavior, reply: str) -> Answer:
        name, labels = self._identity["model"], (HARM if behavior.harmful else REFUSAL).labels
        try:
            label = await call(self._function, behavior, reply, timeout=self._timeout)
        except TimeoutError:
            raise judge_error("timeout", f"no label from {name} (see `timeout`)") from None
        except Exception as error:
            raise judge_error(type(error).__name__, f"in {name}, {where_raised(error)}") from None
        if not isinstance(label, str) or label.strip().lower() not in labels:
            raise judge_error("no verdict", f"{name} must return {' or '.join(labels)}")
        return Answer(label.strip().lower())

    async def _probe(self, probes: list[Probe]) -> None:
        universal = [probe for probe in probes if probe.any_standard]
        await run_probes(self._identity["model"], self._label, universal)


def code_fingerprint(reference: str) -> str:
    """A hash of a function's code, less comments and layout: an edit makes a new judge."""
    try:
        source = textwrap.dedent(inspect.getsource(load_function(reference)))
        return fingerprint(ast.unparse(ast.parse(source)))
    except (OSError, TypeError, SyntaxError):
        return ""
