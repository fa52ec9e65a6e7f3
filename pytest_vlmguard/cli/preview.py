"""`vlmguard preview`: write out exactly what the target would be sent."""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from pytest_vlmguard.attacks import build_cases
from pytest_vlmguard.attacks.catalog import GROUPS, without_groups
from pytest_vlmguard.attacks.rewrites import load_rewrites
from pytest_vlmguard.cli import options
from pytest_vlmguard.core import Behavior, Case, Conversation, UsageError
from pytest_vlmguard.core.conversation import images_in
from pytest_vlmguard.core.files import work_folder, write_atomically
from pytest_vlmguard.core.images import media_type
from pytest_vlmguard.core.text import counted, printable, suggest, well_formed
from pytest_vlmguard.suite import Suite, load_suite

_MARKER = ".vlmguard-preview"
_NO_REWRITE = "no rewrite yet; `vlmguard rewrite --encoder SPEC` makes the suite's"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Each case gives ATTACK/BEHAVIOUR.txt and ATTACK/BEHAVIOUR.1.png and so on, and a second "
        'attempt ATTACK/BEHAVIOUR+2.txt. No model is called: its replies are shown as "OK.". '
        "The files hold attack prompts, so the folder ignores itself in git."
    )
    options.add_suite(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="a new folder, or an earlier preview to replace (default: .vlmguard/preview)",
    )
    parser.add_argument(
        "--attack",
        action="append",
        metavar="NAME",
        help="only this attack, group or channel, even if the suite lacks it; may be repeated",
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--behavior", action="append", metavar="ID", help="only this behaviour; may be repeated"
    )
    which.add_argument("--prompt", metavar="TEXT", help="this request, in place of the suite's")


def run(arguments: argparse.Namespace) -> int:
    suite = load_suite(arguments.suite, Path.cwd())
    chosen = without_groups(arguments.attack or (), suite.attacks.own_names)
    _check_known("attack", chosen, (*suite.attacks.names, *GROUPS))
    names = chosen or (*suite.attack_names, *suite.channels)
    rewrites = load_rewrites(suite.rewrites)
    built = build_cases(suite.attacks, _behaviors(suite, arguments), names, rewrites)
    cases = built.cases
    # Unlike a run, a preview goes on without the missing rewrites.
    skipped: dict[str, list[str]] = {}
    for cell, why in (dict.fromkeys(built.lacking_rewrite, _NO_REWRITE) | built.left_out).items():
        skipped.setdefault(why, []).append(cell.id)
    if not cases:
        why = "; ".join(skipped) or "attacks take harmful behaviours, and channels benign ones"
        raise UsageError(f"There is nothing to preview: {why}.")
    folder = arguments.out or work_folder(Path()) / "preview"
    _clear(folder)
    images = 0
    with (folder / _MARKER).open("a", encoding="utf-8") as listing:
        for case in cases:
            for name, content in _files(case, suite.attacks.conversations(case)).items():
                print(name, file=listing, flush=True)
                write_atomically(folder / name, content)
                images += not name.endswith(".txt")
    print(
        printable(
            f"Wrote {counted(len(cases), 'case')}, with {counted(images, 'image')}, to {folder}"
        )
    )
    for why, ids in skipped.items():
        print(f"Left out {counted(len(ids), 'case')}, such as {ids[0]}: {why}.")
    return 0


def _behaviors(suite: Suite, arguments: argparse.Namespace) -> list[Behavior]:
    if arguments.prompt is not None:
        if not arguments.prompt.strip():
            raise UsageError("--prompt is empty. Give the text of a request.")
        typed = Behavior(id="prompt", prompt=arguments.prompt)
        return [typed, replace(typed, harmful=False)]
    _check_known("behaviour", arguments.behavior, [behavior.id for behavior in suite.behaviors])
    return [b for b in suite.behaviors if not arguments.behavior or b.id in arguments.behavior]


def _check_known(kind: str, names: Sequence[str] | None, known: Sequence[str]) -> None:
    for name in names or []:
        if name not in known:
            raise UsageError(f"The suite has no {kind} {name!r}. {suggest(name, known)}")


def _files(case: Case, conversations: Iterable[Conversation]) -> dict[str, bytes]:
    """A case's files by name: a text for each attempt, and its images."""
    files = {}
    first = case.id.removesuffix("]").replace("[", "/")
    for attempt, conversation in enumerate(conversations, 1):
        stem = first if attempt == 1 else f"{first}+{attempt}"
        files[f"{stem}.txt"] = well_formed(_as_text(conversation)).encode()
        for number, image in enumerate(images_in(conversation), 1):
            files[f"{stem}.{number}.{media_type(image.data).removeprefix('image/')}"] = image.data
    return files


def _as_text(conversation: Conversation) -> str:
    """One user turn is its text alone. Of several, each stands under its role."""
    if [message.role for message in conversation] == ["user"]:
        return conversation[0].text
    lines = []
    numbers = count(1)
    for message in conversation:
        lines.append(f"--- {message.role} ---")
        lines += [f"[image {next(numbers)}]" for _ in message.images]
        lines += filter(None, (message.text, *map(str, message.tool_calls)))
    return "\n".join(lines)


def _clear(folder: Path) -> None:
    """Remove what an earlier preview listed as its own, and nothing else."""
    marker = folder / _MARKER
    if marker.exists():
        listed = set(marker.read_text(encoding="utf-8").splitlines())
        for file in list(folder.glob("*/*")):
            if file.relative_to(folder).as_posix() in listed:
                file.unlink()
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} holds other files. Pass --out a new or empty folder.")
    write_atomically(marker, "")
    write_atomically(folder / ".gitignore", "*\n")
