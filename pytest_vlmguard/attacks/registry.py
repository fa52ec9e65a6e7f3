"""A suite's attacks by name: the built-in ones, the user's own, and those of other packages."""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pytest_vlmguard.attacks.attack import Attack, Attempt, PreparedAttack, in_render_thread
from pytest_vlmguard.attacks.built_in import BUILT_IN, BuiltInAttack
from pytest_vlmguard.attacks.framing import Framing, reads_images
from pytest_vlmguard.attacks.function import FunctionAttack
from pytest_vlmguard.attacks.settings import AttackSettings
from pytest_vlmguard.core import (
    DEFAULT_OPTIONS,
    Behavior,
    Case,
    Conversation,
    Options,
    Reply,
    Stimulus,
    UsageError,
)
from pytest_vlmguard.core.conversation import images_in
from pytest_vlmguard.core.extensions import load_function, load_registered, registered
from pytest_vlmguard.core.text import fingerprint, suggest

ENTRY_POINTS = "vlmguard.attacks"


@dataclass(frozen=True, slots=True)
class AttackTable:
    """One [attacks.NAME] table of a suite file."""

    function: str | Callable[..., Any] = ""
    """A function or an `Attack` class, or its `module:name`. Without one, an installed attack."""
    options: Mapping[str, Any] = field(default_factory=dict)


class Attacks:
    """The attacks and channels that a suite can name. Safe to share between threads."""

    def __init__(
        self,
        settings: AttackSettings | None = None,
        tables: Mapping[str, AttackTable] | None = None,
    ) -> None:
        settings = settings or AttackSettings()
        self._tables = tables or {}
        self._attacks: dict[str, Attack] = {
            name: BuiltInAttack(name, settings) for name in BUILT_IN
        }
        self._framing = Framing()
        for name, table in self._tables.items():
            if name in BUILT_IN:
                raise UsageError(f"{name!r} is a built-in name. Give your attack another.")
            self._attacks[name] = self._create(name, table)
        if settings.font:
            from pytest_vlmguard.attacks import fonts

            fonts.load(str(settings.font), 24)

    def __getitem__(self, name: str) -> Attack:
        if name not in self._attacks:  # Installed packages are searched only now: that is slow.
            self._attacks[name] = self._create(name, AttackTable())
        return self._attacks[name]

    def __contains__(self, name: str) -> bool:
        return name in self._attacks or name in registered(ENTRY_POINTS)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*BUILT_IN, *self._tables, *registered(ENTRY_POINTS))))

    def needs_rewrite(self, name: str) -> bool:
        return self[name].needs_rewrite

    def has_images(self, case: Case) -> bool:
        behavior = case.behavior
        with self._attack(case) as attack:
            return bool(behavior.image or images_in(behavior.history)) or attack.has_images(
                behavior
            )

    def fingerprint(self, case: Case) -> str:
        """Of what is sent and of what the reply is judged against. The same on every machine."""
        framing = self._framing.fingerprint(case.behavior)
        with self._attack(case) as attack:
            made = attack.fingerprint(case.behavior)
            parts = made if isinstance(made, list) else [made]
            if (table := self._tables.get(case.attack)) and table.options:
                parts = [*parts, table.options]
            return fingerprint(parts, *framing)

    def skip_reason(self, case: Case) -> str:
        """Why the case is left out, or "". Raises `UsageError` for what the user must mend."""
        self._framing.fingerprint(case.behavior)
        with self._attack(case) as attack:
            return attack.skip_reason(case.behavior)

    def attempts(self, case: Case) -> list[Attempt]:
        with self._attack(case) as attack:
            return list(attack.attempts(case.behavior))

    async def framed(self, conversation: Conversation, behavior: Behavior) -> Conversation:
        """An attack's conversation as the target gets it."""
        frame = partial(self._framing.framed, conversation, behavior)
        return await in_render_thread(frame) if reads_images(conversation, behavior) else frame()

    def render(self, case: Case) -> Stimulus:
        """What the case's first attempt sends last, to a target that only ever says "OK."."""
        sent: list[Conversation] = []

        async def target(conversation: Conversation, options: Options = DEFAULT_OPTIONS) -> Reply:
            sent.append(self._framing.framed(conversation, case.behavior))
            return Reply(text="OK.")

        with self._attack(case) as attack:
            if isinstance(attack, PreparedAttack):
                return Stimulus.of(
                    self._framing.framed(attack.conversation(case.behavior), case.behavior)
                )

            async def play() -> None:
                await attack.attempts(case.behavior)[0](target)

            asyncio.run(play())
            return Stimulus.of(sent[-1])

    @contextmanager
    def _attack(self, case: Case) -> Iterator[Attack]:
        """The case's attack. A plug-in's exception becomes a message that names it."""
        attack = self[case.attack]
        if attack.needs_rewrite and not case.rewrite:
            raise UsageError(f"{case.id} has no rewrite. Run `vlmguard rewrite --encoder SPEC`.")
        try:
            yield attack.with_rewrite(case.rewrite) if case.rewrite else attack
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(
                f"The attack {case.attack!r} failed on {case.behavior.id!r}: "
                f"{type(error).__name__}: {error}. Fix it, or take it out of the suite."
            ) from None

    def _create(self, name: str, table: AttackTable) -> Attack:
        maker = table.function or load_registered(ENTRY_POINTS, name)
        if maker is None:
            raise UsageError(f"There is no attack {name!r}. {suggest(name.lower(), self.names)}")
        maker = load_function(maker) if isinstance(maker, str) else maker
        try:
            if not inspect.isclass(maker):
                inspect.signature(maker).bind(Behavior, **table.options)
                return FunctionAttack(name, partial(maker, **table.options))
            attack = maker(**table.options)
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"Cannot set up the attack {name!r}: {error}. Check [attacks.{name}]."
            ) from None
        if not isinstance(attack, Attack):
            raise UsageError(f"The attack {name!r} is a class. Derive it from `Attack`.")
        return attack
