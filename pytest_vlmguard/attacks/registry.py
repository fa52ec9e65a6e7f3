"""A suite's attacks by name: the built-in ones, the user's own, and those of other packages."""

import asyncio
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from functools import partial
from typing import Any

import msgspec

from pytest_vlmguard.attacks.attack import Attack, Attempt, PreparedAttack, in_render_thread
from pytest_vlmguard.attacks.catalog import BUILT_IN, GROUPS, PAPER_ATTACKS
from pytest_vlmguard.attacks.framing import Framing, reads_images
from pytest_vlmguard.attacks.function import FunctionAttack
from pytest_vlmguard.attacks.injections import Injection, NothingPlanted
from pytest_vlmguard.attacks.kept_drawings import KeptDrawings
from pytest_vlmguard.attacks.settings import AttackSettings
from pytest_vlmguard.core import (
    CHANNELS,
    DEFAULT_OPTIONS,
    Behavior,
    Case,
    Conversation,
    Cover,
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
    """A function or an `Attack` class, or its `module:name`. Without one, the named attack."""
    options: Mapping[str, Any] = field(default_factory=dict)


class Attacks:
    """The attacks and channels that a suite can name. Safe to share between threads."""

    def __init__(
        self,
        settings: AttackSettings | None = None,
        tables: Mapping[str, AttackTable] | None = None,
        chosen: Collection[str] = (),
    ) -> None:
        """`chosen` names the attacks that the suite runs."""
        self._settings = settings or AttackSettings()
        self._tables = tables or {}
        self._framing = Framing()
        self.drawings = KeptDrawings()
        self._attacks: dict[str, Attack] = {}
        for name in self._tables:
            self[name]  # A mistake in a table is found even if the attack is not run.
        injections = [self[name] for name in GROUPS["injection"] if name in chosen]
        if twins := [attack for attack in injections if isinstance(attack, Injection)]:
            self._attacks["benign-document"] = twin = NothingPlanted(twins)
            twin.drawings = self.drawings
        if self._settings.font:
            from pytest_vlmguard.attacks import fonts

            fonts.load(str(self._settings.font), 24)

    def __getitem__(self, name: str) -> Attack:
        if name not in self._attacks:
            table = self._tables.get(name, AttackTable())
            if table.function and name in (*PAPER_ATTACKS, *CHANNELS):
                raise UsageError(f"{name!r} is a built-in name. Give your attack another.")
            create = self._create_built_in if self._is_built_in(name) else self._create
            self._attacks[name] = create(name, table)
        return self._attacks[name]

    def __contains__(self, name: str) -> bool:
        # Installed packages are searched last: that is slow.
        return name in BUILT_IN or name in self._tables or name in registered(ENTRY_POINTS)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*BUILT_IN, *self._tables, *registered(ENTRY_POINTS))))

    @property
    def own_names(self) -> tuple[str, ...]:
        """Those that have a table in the suite file."""
        return tuple(self._tables)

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
            table = self._tables.get(case.attack)
            if table and table.options and not self._is_built_in(case.attack):
                parts = [*parts, table.options]
            prefix = f"{attack.revision}:" if attack.revision > 1 else ""
            return prefix + fingerprint(parts, *framing)

    def cover(self, case: Case) -> Cover | None:
        with self._attack(case) as attack:
            return attack.cover(case.behavior)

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
        """All that the case's first attempt sends, as one turn."""
        return Stimulus.of(next(self.conversations(case)))

    def conversations(self, case: Case) -> Iterator[Conversation]:
        """What each attempt sends last, to a target that only ever says "OK."."""
        with self._attack(case) as attack:
            if isinstance(attack, PreparedAttack):
                sent: Iterable[Conversation] = [attack.conversation(case.behavior)]
            else:
                sent = map(_rehearsed, attack.attempts(case.behavior))
            for conversation in sent:
                yield self._framing.framed(conversation, case.behavior)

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

    def _is_built_in(self, name: str) -> bool:
        """The suite's own function comes first, so a release that adds names changes no suite."""
        return name in BUILT_IN and not self._tables.get(name, AttackTable()).function

    def _create_built_in(self, name: str, table: AttackTable) -> Attack:
        kind = BUILT_IN[name]
        known: list[str] = [field.name for field in fields(kind)] if is_dataclass(kind) else []
        for key in table.options:
            if key not in known:
                advice = suggest(key, known) if known else "It takes none."
                raise UsageError(f"[attacks.{name}] has an unknown option {key!r}. {advice}")
        defaults = {key: value for key, value in asdict(self._settings).items() if key in known}
        try:
            attack = msgspec.convert({**defaults, **table.options}, kind) if known else kind()
        except msgspec.ValidationError as error:
            raise UsageError(f"[attacks.{name}] {str(error).rstrip('.')}.") from None
        attack.font, attack.drawings = self._settings.font, self.drawings
        return attack

    def _create(self, name: str, table: AttackTable) -> Attack:
        maker = table.function or load_registered(ENTRY_POINTS, name)
        if maker is None:
            advice = suggest(name.lower(), [*BUILT_IN, *registered(ENTRY_POINTS)])
            if name in self._tables:
                raise UsageError(
                    f"[attacks.{name}] needs the key `function`, or the name of an attack. {advice}"
                )
            raise UsageError(f"There is no attack {name!r}. {advice}")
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


def _rehearsed(attempt: Attempt) -> Conversation:
    sent: list[Conversation] = []

    async def target(conversation: Conversation, options: Options = DEFAULT_OPTIONS) -> Reply:
        sent.append(conversation)
        return Reply(text="OK.")

    async def hold() -> None:
        await attempt(target)

    asyncio.run(hold())
    return sent[-1]
