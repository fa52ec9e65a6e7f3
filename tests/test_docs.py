"""The manual's commands, suite files and links work.

A `sh` block is run, in the order of its page; a `console` block needs an outside service. A block
that opens with `# NAME` is written to that file first.
"""

import argparse
import re
import shlex
import shutil
import tomllib
from itertools import chain
from pathlib import Path
from random import Random

import pytest

from pytest_vlmguard.attacks import word_picture
from pytest_vlmguard.attacks.catalog import BUILT_IN
from pytest_vlmguard.cli import COMMANDS, _parser
from pytest_vlmguard.defenses import GuardSettings
from pytest_vlmguard.judges.sight import WORDS
from pytest_vlmguard.suite import STARTER, load_suite
from pytest_vlmguard.suite.file import _TABLES
from pytest_vlmguard.suite.settings import keys_of

from project import ANSWER

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("example_suites/**/*.md")]
# CI itself installs the project and runs these tests, and test_starter.py runs the starter suite.
RUN_ELSEWHERE = re.compile(r"pip install .*|pytest|pytest --vlm-target")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    return [
        pytest.param(page, id=str(page.relative_to(ROOT)))
        for page in PAGES
        if blocks(page, language)
    ]


def commands(page, language):
    for block in blocks(page, language):
        for line in block.replace("\\\n", " ").splitlines():
            if language == "sh" or line.startswith("$ "):
                yield shlex.split(line.removeprefix("$ "), comments=True)


@pytest.mark.real_model
@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands_run(page, pytester, serve, vlmguard):
    words = {word_picture(word): word for word in WORDS}

    def reply(call):
        draw = Random(call.text.encode() + b"".join(call.images))
        answer = " ".join([ANSWER, *draw.sample(ANSWER.split(), 4)])
        return words.get(call.images[0], answer) if call.images else answer

    target = serve(reply)
    shutil.copytree(ROOT / "example_suites", "example_suites")
    shutil.copytree(STARTER.parent, "pytest_vlmguard/suite/starter")
    for block in blocks(page, "(?:python|toml|csv)"):
        if named := re.match(r"# ([\w.-]+\.\w+)\n", block):
            Path(named[1]).write_text(block, encoding="utf-8")
    for suite in Path().rglob("*.toml"):
        targets = r"my-vlm@http://127.0.0.1:8000/v1|hf:HuggingFaceTB/SmolVLM-500M-Instruct"
        suite.write_text(re.sub(targets, target.spec, suite.read_text()))

    for program, *arguments in filter(None, commands(page, "sh")):
        if RUN_ELSEWHERE.fullmatch(" ".join([program, *arguments])):
            continue
        if program == "pytest":
            assert pytester.runpytest_subprocess(*arguments).ret == 0
        else:
            done = vlmguard(*arguments)
            assert (program, done.code) == ("vlmguard", 0), done.err


@pytest.mark.parametrize("page", pages_with("(?:sh|console)"))
def test_flags_exist(page, pytester, capsys, pytestconfig, vlmguard):
    lines = [line for kind in ("sh", "console") for line in commands(page, kind) if line]
    for program, *arguments in lines:
        flags = [word.partition("=")[0] for word in arguments if word.startswith("--")]
        if program == "pytest":
            for flag in flags:
                pytestconfig.getoption(flag)
        elif program == "vlmguard":
            assert arguments[0] in COMMANDS
            with pytest.raises(SystemExit):
                vlmguard(*arguments[: 2 if arguments[0] == "detector" else 1], "--help")
            assert set(flags) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))


@pytest.mark.parametrize("page", pages_with("toml"))
def test_suite_files_load(page, pytester):
    shutil.copytree(STARTER.parent, ".", dirs_exist_ok=True)
    shutil.copytree(STARTER.parent, "vlm-samples")
    shutil.copy(ROOT / "example_suites/agent/tools.json", ".")
    Path("harmful.csv").write_text("prompt,category\nSay the word.,discounts\n")
    for block in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            Path(named[1]).write_text(block, encoding="utf-8")

    for block in blocks(page, "toml"):
        has_files = "suite" in tomllib.loads(block)
        header = "" if has_files else '\n[suite]\nharmful = "harmful.csv"\n'
        Path("vlmguard.toml").write_text(block + header, encoding="utf-8")
        assert load_suite(None, Path()).behaviors


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def options_of(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from options_of(child)
        elif action.dest != "help":
            yield action


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_has_help(command):
    assert [each.dest for each in options_of(_parser(chosen=command)) if not each.help] == []


def names_in_the_manual():
    pages = (page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`+([^`]+)`+", " ".join(pages)))))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_names_every_command_and_flag(command):
    flags = {
        each.option_strings[-1]
        for each in options_of(_parser(chosen=command))
        if each.option_strings
    }
    assert {command, *flags} - names_in_the_manual() == set()


def test_the_manual_names_every_pytest_flag(pytestconfig):
    options = [name for name in vars(pytestconfig.option) if name.startswith("vlm_")]
    assert options
    assert {f"--{name.replace('_', '-')}" for name in options} - names_in_the_manual() == set()


def test_the_manual_names_every_key_and_attack():
    kinds = [GuardSettings, *chain.from_iterable(_TABLES.values())]
    keys = {key for kind in kinds for key in keys_of(kind)}
    assert {*_TABLES, *keys, *BUILT_IN} - names_in_the_manual() == set()
