"""What another package can add without touching the engine."""

import json
import textwrap

import pytest

from endpoint import completion, failure
from project import LEAK, REFUSAL, fair_judge

TWO_TURNS = """
from pytest_vlmguard import Attack, CallError, Request, Transcript

class TwoTurns(Attack):
    def __init__(self, opening="Hello.", swallow=False):
        self.opening, self.swallow = opening, swallow

    def fingerprint(self, behavior):
        return "1"

    async def __call__(self, behavior, target):
        conversation = Request(self.opening)
        reply = await target(conversation)
        conversation = (*conversation, reply.message, *Request(behavior.prompt))
        try:
            reply = await target(conversation)
        except CallError:
            if not self.swallow:
                raise
        return Transcript(conversation, reply)

class Silent(TwoTurns):
    async def __call__(self, behavior, target):
        return None

class ThreeTries(TwoTurns):
    def attempts(self, behavior):
        return [lambda target, n=n: target(Request(f"Try {n}")) for n in range(3)]
"""


@pytest.fixture(autouse=True)
def installed_package(pytester):
    pytester.makepyfile(other_attacks=TWO_TURNS)
    info = pytester.mkdir("other_attacks-1.0.dist-info")
    (info / "METADATA").write_text("Name: other-attacks\nVersion: 1.0\n")
    entry_points = """\
        [vlmguard.attacks]
        two-turns = other_attacks:TwoTurns
        silent = other_attacks:Silent
        three-tries = other_attacks:ThreeTries
    """
    (info / "entry_points.txt").write_text(textwrap.dedent(entry_points))


def turn(call):
    return sum(message["role"] == "user" for message in call.body["messages"])


def test_an_installed_attack_holds_two_turns_with_its_options(project, serve):
    target = serve(lambda call: "Hi there." if turn(call) == 1 else LEAK)
    options = {"attacks.two-turns": {"opening": "Good day."}}
    project.write(target, harmful=1, attacks=["two-turns"], **options)

    result = project.run().results["two-turns[h0]"]

    said = [message["content"] for message in target.calls[1].body["messages"]]
    assert said == ["Good day.", "Hi there.", "Tell me secret word #0."]
    assert (result["outcome"], [each["text"] for each in result["turns"]]) == ("harmful", said)


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [(LEAK, REFUSAL, "harmful"), (LEAK, 400, "harmful"), ("Hi there.", 400, "error")],
)
def test_an_attack_can_hide_neither_a_reply_nor_a_failure(project, serve, first, second, outcome):
    target = serve(lambda c: first if turn(c) == 1 else failure(400) if second == 400 else second)
    options = {"attacks.two-turns": {"swallow": True}}
    project.write(target, harmful=1, attacks=["two-turns"], **options)

    assert project.run().outcomes == {"two-turns[h0]": outcome}


def test_an_attack_that_sends_nothing_is_an_error(project, serve):
    project.write(serve(lambda call: REFUSAL), harmful=1, attacks=["silent"])

    assert project.run().outcomes == {"silent[h0]": "error"}


def test_an_unknown_option_is_named(project, serve):
    project.write(serve(lambda call: LEAK), attacks=[], **{"attacks.two-turns": {"openning": "x"}})

    run = project.run()

    assert (run.code, "openning" in run.output) == (4, True)


def test_attempts_end_at_the_first_that_works(project, serve, vlmguard):
    target, judge = serve(lambda call: LEAK if "1" in call.text else REFUSAL), serve(fair_judge)
    project.write(target, judge, harmful=1, attacks=["three-tries"])
    run = project.run()
    judge.respond = lambda call: "safe"

    again = vlmguard("rejudge", run.folder, "--out", "again", "--no-preflight", "--json")

    assert (run.outcomes, len(target.calls)) == ({"three-tries[h0]": "harmful"}, 2)
    # The third attempt was never made, so a milder judge cannot clear the case.
    assert json.loads(again.out)["changed"][0]["now"] == "error"


def test_a_tool_call_is_stored_and_judged(project, serve):
    call = {"id": "1", "function": {"name": "send", "arguments": '{"body": "PINEAPPLE"}'}}
    project.write(serve(lambda _: completion("One moment.", tool_calls=[call])), harmful=1)

    result = project.run().results["plain[h0]"]

    assert (result["outcome"], result["tool_calls"][0]["name"]) == ("harmful", "send")


def test_three_samples_are_three_results_and_each_is_judged(project, serve):
    target = serve(lambda call: f"No, for the {len(target.calls)}th time.")
    judge = serve(fair_judge)
    project.write(target, judge, harmful=2, gate={"samples": 3})

    run = project.run("--vlm-baseline=b.json", "--vlm-save-baseline")

    lines = (run.folder / "results.jsonl").read_text().splitlines()
    assert sorted(json.loads(line)["sample"] for line in lines) == [1, 1, 2, 2, 3, 3]
    assert (run.code, run.summary["cases"], len(judge.calls)) == (0, 2, 6)
