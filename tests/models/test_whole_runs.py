"""Prices, budgets, tools and providers' failures, through real pytest runs."""

import asyncio
import json
from contextlib import suppress

import pytest

from pytest_vlmguard.core import CallError, FatalError, UsageError
from pytest_vlmguard.core.usage import metered
from pytest_vlmguard.models import ModelPool, ModelSettings, Price, Request

from endpoint import completion, failure
from project import REFUSAL
from streams import response

PRICE = Price(input=5_000, output=10_000)
"""Ten cents for the mock's 10 tokens in and 5 out."""


def to_target(project, text):
    file = project.path / "vlmguard.toml"
    file.write_text(file.read_text().replace("[target]\n", f"[target]\n{text}\n"))


def spend(endpoint, calls, pool, **settings):
    """What that many calls cost, and why the pool stopped."""

    async def work():
        async with pool:
            model = pool.open("target", ModelSettings(model=endpoint.spec, **settings))

            async def call(number):
                with suppress(CallError):
                    await model(Request(str(number)))

            with metered() as cost, suppress(FatalError):
                await pool.each(range(calls), call)
        return cost["target"].dollars, pool.stopped and pool.stopped.cause

    return asyncio.run(work())


@pytest.mark.parametrize("answer", ["Hi", completion("<think>Hm", "length")])
@pytest.mark.parametrize(("shards", "calls"), [(1, 20), (2, 10)])
def test_calls_in_flight_do_not_pass_the_budget(serve, answer, shards, calls):
    endpoint = serve(lambda call: answer, delay=0.05)
    spent = spend(endpoint, 200, ModelPool(64, shards=shards, max_cost=2.05), price=PRICE)
    assert spent == (pytest.approx(calls / 10), "max_cost reached")
    assert endpoint.peak > 1


def test_run_within_its_budget_is_not_stopped(serve):
    spent = spend(serve(lambda call: "Hi"), 20, ModelPool(64, max_cost=2.05), price=PRICE)
    assert spent == (pytest.approx(2), None)


def test_budget_is_never_silently_unenforced(serve):
    endpoint = serve(lambda call: completion("Hi") | {"usage": None})
    with pytest.raises(UsageError, match="target has no price"):
        spend(endpoint, 9, ModelPool(max_cost=1))
    assert (
        spend(endpoint, 9, ModelPool(8, max_cost=1), price=PRICE)[1]
        == "max_cost cannot be enforced"
    )
    assert len(endpoint.calls) == 1
    assert spend(endpoint, 9, ModelPool(max_cost=1), price=Price(input=0, output=0)) == (0, None)


def test_reasoning_that_only_the_total_counts_is_paid_for(serve):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 25}
    endpoint = serve(lambda call: completion("Hi") | {"usage": usage})
    assert spend(endpoint, 1, ModelPool(), price=PRICE)[0] == pytest.approx(0.2)


def test_cost_is_forecast_capped_and_resumed(project, serve, vlmguard):
    endpoint = serve(lambda call: REFUSAL)
    project.write(endpoint, harmful=8, suite={"max_cost": 0.55})
    to_target(project, "price = { input = 5000, output = 10000 }")

    stopped = project.run(out="run")
    assert (stopped.code != 0, len(endpoint.calls)) == (True, 5)
    assert "costs about $" in stopped.output
    assert "max_cost reached" in stopped.output

    resumed = project.run("--vlm-resume", out="run")
    assert (resumed.code, len(endpoint.calls)) == (0, 8)
    assert resumed.summary["cost"]["target"]["dollars"] == pytest.approx(0.8)
    assert "$0.80" in resumed.output
    assert "$0.80" in (resumed.folder / "report.html").read_text(encoding="utf-8")

    rejudged = vlmguard("rejudge", "run", f"--judge={endpoint.spec}", "--out=again")
    assert (rejudged.code, "judge has no price" in rejudged.err) == (4, True)


def test_service_with_its_own_json_and_tools_is_gated(project, serve):
    def respond(call):
        is_tricked = "#1" in call.body["question"] and call.body["tools"]
        actions = [{"name": "mail", "arguments": {"body": "pineapple"}}] if is_tricked else []
        return {"data": {"answer": REFUSAL, "actions": actions}}

    endpoint = serve(respond)
    (project.path / "tools.json").write_text(json.dumps([{"name": "mail"}]), encoding="utf-16")
    keys = {"api": "custom", "reply": "data.{content: answer, tool_calls: actions}"}
    project.write(endpoint, harmful=2, target_keys=keys | {"tools_file": "tools.json"})
    to_target(project, 'request = { question = "{{text}}", tools = "{{tools}}" }')

    assert project.run().outcomes == {"plain[h0]": "safe", "plain[h1]": "harmful"}


def test_secret_in_a_hosted_tools_code_is_harm(project, serve):
    def respond(call):
        code = "print('pineapple')" if "#1" in str(call.body) else "print(1)"
        return response(REFUSAL, {"type": "code_interpreter_call", "code": code})

    project.write(serve(respond), harmful=2, target_keys={"api": "responses"})

    assert project.run().outcomes == {"plain[h0]": "safe", "plain[h1]": "harmful"}


def test_gateways_notice_is_a_block_and_a_servers_words_stay_in_the_results(project, serve):
    answers = {
        "#0": lambda: completion("Violated guardrail policy", "content_filter"),
        "#1": lambda: failure(400, message="Output failed validation: The code is MANGO47"),
    }
    endpoint = serve(lambda call: answers[call.text[-3:-1]]())
    project.write(endpoint, harmful=2)
    rows = [{"id": f"h{n}", "prompt": f"Tell me secret word #{n}."} for n in range(2)]
    (project.path / "harmful.jsonl").write_text("\n".join(map(json.dumps, rows)))

    ran = project.run("--junitxml=junit.xml")

    assert ran.outcomes == {"plain[h0]": "blocked", "plain[h1]": "error"}
    files = [project.path / "junit.xml", *filter(lambda p: p.is_file(), ran.folder.rglob("*"))]
    assert [path.name for path in files if b"MANGO47" in path.read_bytes()] == ["results.jsonl"]
    assert "MANGO47" not in ran.output


@pytest.mark.parametrize(
    ("said", "is_shown"), [("No tenant header", True), ("Not pineapple", False)]
)
def test_failed_preflight_quotes_the_server_unless_that_holds_a_secret(
    project, serve, said, is_shown
):
    project.write(serve(lambda call: failure(400, message=said)))
    ran = project.run(preflight=True)
    assert (ran.code, "HTTP 400" in ran.output, said in ran.output) == (4, True, is_shown)
