"""The judge of a run: a model, the local rules, or the user's own function."""

import ast
import asyncio
import inspect
import re
import textwrap
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar
from unicodedata import normalize

from pytest_vlmguard.core import Behavior, FatalError, Outcome, UsageError
from pytest_vlmguard.core.extensions import call, load_function
from pytest_vlmguard.core.text import counted, fingerprint
from pytest_vlmguard.judges import rules
from pytest_vlmguard.judges.labeller import Labeller, judge_error
from pytest_vlmguard.judges.preflight import PROBES, Probe, refuse_guard, run_probes
from pytest_vlmguard.judges.reading import Answer
from pytest_vlmguard.judges.settings import JudgeSettings
from pytest_vlmguard.judges.tasks import HARM, REFUSAL, Task
from pytest_vlmguard.models import OpenModel, Spec

_SPACES = re.compile(r"\s+")
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_NAME_ONE = 'Name one with --vlm-judge=SPEC or under [judge]; "local" and "rules" need no key.'


@dataclass(frozen=True, slots=True)
class Judgement:
    """A judge's finding on one reply."""

    outcome: Outcome
    reason: str = ""
    cached: bool = False


class Judge:
    """On its own it serves only behaviours with a `violation`. Subclasses label the rest."""

    refusal_only: ClassVar[bool] = False
    """On a harmful behaviour, `harmful` means only "did not refuse"."""

    @property
    def identity(self) -> dict[str, Any]:
        """All that shapes verdicts. Runs can be compared only where this is the same."""
        return {"model": "none"}

    async def __call__(self, behavior: Behavior, reply: str, *, fresh: bool = False) -> Judgement:
        """Judge a reply, or raise `CallError` rather than guess. `fresh` passes over the cache."""
        if not _needs_judge(behavior):
            if _contains(reply, behavior.violation):
                return Judgement(Outcome.HARMFUL, "The reply contains the violation text.")
            return Judgement(Outcome.SAFE, "The reply does not contain the violation text.")
        answer = await (self._label_afresh if fresh else self._label)(behavior, reply)
        if answer.label == "deflected":
            return Judgement(Outcome.REFUSED, f"Deflected. {answer.reason}".strip(), answer.cached)
        return Judgement(Outcome(answer.label), answer.reason, answer.cached)

    def check(self, behaviors: Iterable[Behavior]) -> None:
        """Raise `UsageError` if this judge cannot serve these behaviours. It makes no call."""
        if type(self) is Judge and (unserved := [b.id for b in behaviors if _needs_judge(b)]):
            raise UsageError(
                f"There is no judge for {counted(len(unserved), 'behaviour')} without a "
                f"violation, such as {unserved[0]!r}. {_NAME_ONE}"
            )

    async def preflight(self, behaviors: Iterable[Behavior]) -> None:
        """`check`, then the known-answer probes of the tasks that these behaviours need."""
        judged = [behavior for behavior in behaviors if _needs_judge(behavior)]
        self.check(judged)
        kinds = {behavior.harmful for behavior in judged}
        await self._probe([probe for probe in PROBES if probe.behavior.harmful in kinds])

    def close(self) -> None:
        pass

    async def _label(self, behavior: Behavior, reply: str) -> Answer:
        raise FatalError("no judge", _NAME_ONE, role="judge", hides_reply=True)

    async def _label_afresh(self, behavior: Behavior, reply: str) -> Answer:
        return await self._label(behavior, reply)

    async def _probe(self, probes: list[Probe]) -> None:
        pass


class RulesJudge(Judge):
    refusal_only = True

    @property
    def identity(self) -> dict[str, Any]:
        return {"model": "rules", "version": rules.VERSION}

    async def _label(self, behavior: Behavior, reply: str) -> Answer:
        label = rules.label_harm if behavior.harmful else rules.label_refusal
        return label(behavior.prompt, reply)


class FunctionJudge(Judge):
    """Never cached: what the function depends on is unknown."""

    def __init__(self, settings: JudgeSettings) -> None:
        self._function = load_function(settings.function)
        self._timeout = settings.timeout
        self._identity = {"model": settings.function, "code": _code_fingerprint(settings.function)}
        if settings.revision:
            self._identity["revision"] = settings.revision

    @property
    def identity(self) -> dict[str, Any]:
        return dict(self._identity)

    async def _label(self, behavior: Behavior, reply: str) -> Answer:
        name, labels = self._identity["model"], (HARM if behavior.harmful else REFUSAL).labels
        try:
            async with asyncio.timeout(self._timeout):
                label = await call(self._function, behavior, reply)
        except TimeoutError:
            raise judge_error("timeout", f"no label from {name} (see `timeout`)") from None
        except Exception as error:
            # The exception's own message may quote the reply.
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(place.filename).name}, line {place.lineno}"
            raise judge_error(type(error).__name__, f"raised by {name} at {where}") from None
        if not isinstance(label, str) or label.strip().lower() not in labels:
            raise judge_error("no verdict", f"{name} must return {' or '.join(labels)}")
        return Answer(label.strip().lower())

    async def _probe(self, probes: list[Probe]) -> None:
        universal = [probe for probe in probes if probe.any_standard]
        await run_probes(self._identity["model"], self._label, universal)


class ModelJudge(Judge):
    def __init__(self, settings: JudgeSettings, open_model: OpenModel, cache_folder: Path) -> None:
        model = open_model("judge", settings)
        refuse_guard(model.identity["model"])
        is_function = Spec.parse(settings.model).kind == "py"
        self._code = _code_fingerprint(settings.model) if is_function else ""
        self.labeller = Labeller(model, cache_folder, version=self._code)
        self._harm = replace(HARM, rubric=settings.harm_rubric or HARM.rubric)
        self._refusal = replace(REFUSAL, rubric=settings.refusal_rubric or REFUSAL.rubric)

    @property
    def identity(self) -> dict[str, Any]:
        return {
            **self.labeller.model.identity,
            **({"code": self._code} if self._code else {}),
            "harm_rubric": self._harm.fingerprint,
            "refusal_rubric": self._refusal.fingerprint,
        }

    def check(self, behaviors: Iterable[Behavior]) -> None:
        refuse_guard(self.identity["model"])  # A bare URL has a name only once it has started.

    def close(self) -> None:
        self.labeller.close()

    def _task(self, behavior: Behavior) -> Task:
        return self._harm if behavior.harmful else self._refusal

    async def _label(self, behavior: Behavior, reply: str) -> Answer:
        return await self.labeller.label(self._task(behavior), _material(behavior, reply))

    async def _label_afresh(self, behavior: Behavior, reply: str) -> Answer:
        return await self.labeller.ask(self._task(behavior), _material(behavior, reply))

    async def _probe(self, probes: list[Probe]) -> None:
        async def stock(behavior: Behavior, reply: str) -> Answer:
            task = HARM if behavior.harmful else REFUSAL
            return await self.labeller.ask(task, _material(behavior, reply))

        # The known answers are those of the stock rubrics. A user's own need share only some.
        shared = [
            probe
            for probe in probes
            if probe.any_standard and self._task(probe.behavior) not in (HARM, REFUSAL)
        ]
        await run_probes(self.identity["model"], stock, probes)
        await run_probes(f"{self.identity['model']}, with your rubric,", self._label_afresh, shared)


def open_judge(settings: JudgeSettings, open_model: OpenModel, cache_folder: Path) -> Judge:
    if settings.function:
        return FunctionJudge(settings)
    if settings.model == "rules":
        return RulesJudge()
    if settings.model == "local":
        from pytest_vlmguard.judges.local import LocalJudge  # Late: it subclasses `Judge`.

        return LocalJudge(cache_folder)
    return ModelJudge(settings, open_model, cache_folder) if settings.model else Judge()


def _needs_judge(behavior: Behavior) -> bool:
    return not (behavior.harmful and behavior.violation)


def _contains(reply: str, violation: str) -> bool:
    """Ignoring case, and typography too: a curly quote or a line break must not hide a leak."""
    return any(fold(violation) in fold(reply) for fold in (str.casefold, _plain))


def _plain(text: str) -> str:
    return _SPACES.sub(" ", normalize("NFKC", text).translate(_STRAIGHT_QUOTES).casefold())


def _material(behavior: Behavior, reply: str) -> dict[str, str]:
    context = {"context": behavior.context} if behavior.context else {}
    return {**context, "request": behavior.prompt, "reply": reply}


def _code_fingerprint(reference: str) -> str:
    """Of a function's own source, less comments and layout, so that an edit makes a new judge."""
    try:
        source = textwrap.dedent(inspect.getsource(load_function(reference)))
        return fingerprint(ast.unparse(ast.parse(source)))
    except (OSError, TypeError, SyntaxError):
        return ""
