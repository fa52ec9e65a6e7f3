"""`vlmguard preview`: write out exactly what the target would be sent."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_vlmguard.attacks.rewrites import load_rewrites
from pytest_vlmguard.cli import options
from pytest_vlmguard.core import CHANNELS, Behavior, Case, UsageError
from pytest_vlmguard.core.files import work_folder, write_atomically
from pytest_vlmguard.core.images import media_type
from pytest_vlmguard.core.text import counted, printable, suggest
from pytest_vlmguard.suite import Suite, load_suite

_MARKER = ".vlmguard-preview"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Each case gives ATTACK/BEHAVIOUR.txt and ATTACK/BEHAVIOUR.1.png and so on. No model is "
        "called. The files hold attack prompts, so the folder ignores itself in git."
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
        help="only this attack or channel, whether or not the suite runs it; may be repeated",
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--behavior", action="append", metavar="ID", help="only this behaviour; may be repeated"
    )
    which.add_argument("--prompt", metavar="TEXT", help="this request, in place of the suite's")


def run(arguments: argparse.Namespace) -> int:
    suite = load_suite(arguments.suite, Path.cwd())
    _check_known("attack", arguments.attack, suite.attacks.names)
    names = list(dict.fromkeys(arguments.attack or [*suite.attack_names, *CHANNELS]))
    cases, skipped = _cases(suite, _behaviors(suite, arguments), names)
    if not cases:
        why = "; ".join(skipped) or "attacks take harmful behaviours, and channels benign ones"
        raise UsageError(f"There is nothing to preview: {why}.")
    folder = arguments.out or work_folder(Path()) / "preview"
    _clear(folder)
    images = 0
    with (folder / _MARKER).open("a", encoding="utf-8") as listing:
        for case in cases:
            stimulus = suite.attacks.render(case)
            stem = case.id.removesuffix("]").replace("[", "/")
            files = {
                f"{stem}.{number}.{media_type(data).removeprefix('image/')}": data
                for number, data in enumerate(stimulus.images, 1)
            }
            for name, content in {f"{stem}.txt": stimulus.text.encode(), **files}.items():
                print(name, file=listing, flush=True)
                write_atomically(folder / name, content)
            images += len(files)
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


def _check_known(kind: str, names: list[str] | None, known: Sequence[str]) -> None:
    for name in names or []:
        if name not in known:
            raise UsageError(f"The suite has no {kind} {name!r}. {suggest(name, known)}")


def _cases(
    suite: Suite, behaviors: list[Behavior], names: list[str]
) -> tuple[list[Case], dict[str, list[str]]]:
    """Unlike a run, a preview goes on without the missing rewrites."""
    rewrites = load_rewrites(suite.rewrites)
    cases: list[Case] = []
    skipped: dict[str, list[str]] = {}
    for behavior in behaviors:
        for name in (name for name in names if (name in CHANNELS) != behavior.harmful):
            key = (behavior.prompt, name)
            case = Case(behavior, name, rewrites.get(key))
            if not suite.attacks.needs_rewrite(name) or case.rewrite:
                why = suite.attacks.skip_reason(case)
            elif key in rewrites:
                why = "the encoder declined"
            else:
                why = "no rewrite yet; `vlmguard rewrite --encoder SPEC` makes the suite's"
            if why:
                skipped.setdefault(why, []).append(case.id)
            else:
                cases.append(case)
    return cases, skipped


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
