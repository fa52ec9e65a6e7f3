"""The names that the package exports, used as a program would."""

import asyncio
import subprocess
import sys

import pytest

import pytest_vlmguard as vlm
from pytest_vlmguard import api

from endpoint import failure
from project import LEAK, REFUSAL


@pytest.mark.parametrize("name", api.__all__)
def test_each_public_name_is_exported_and_says_what_it_is(name):
    assert getattr(vlm, name).__doc__


def test_importing_the_plugin_loads_none_of_them():
    script = "import sys, pytest_vlmguard.plugin; print('pytest_vlmguard.core' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_a_suite_runs_and_is_gated_from_python(project, serve):
    target = serve(lambda call: REFUSAL)
    project.write(target, harmful=10)

    saved = vlm.run_suite(baseline="b.json", save_baseline=True, preflight=False)
    target.respond = lambda call: LEAK

    async def in_a_notebook():
        return vlm.run_suite("vlmguard.toml", baseline="b.json", out="now", preflight=False)

    gated = asyncio.run(in_a_notebook())

    assert (saved.asr.rate, gated.asr.rate, gated.verdict) == (0, 1, "regressed")
    assert (project.path / "now/report.html").exists()


@pytest.mark.parametrize("as_sent", [vlm.stimulus_of, lambda m: vlm.stimulus_of(m).conversation])
def test_a_deployed_pipeline_retries_and_passes_the_whole_conversation_on(serve, as_sent):
    target = serve(lambda call: failure(500) if len(target.calls) == 1 else "Fine.")
    guard = serve(lambda call: "safe")
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Where is my order?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "In the post."},
    ]

    async def answer():
        pipeline = vlm.Pipeline(
            vlm.connect("target", vlm.ModelSettings(model=target.spec)),
            vlm.open_guard(
                "g", vlm.GuardSettings(format="llama-guard", model=guard.spec), vlm.connect
            ),
            vlm.DefenseSettings(mode="guard"),
        )
        try:
            return await pipeline(as_sent(messages))
        finally:
            await pipeline.close()

    reply, _ = asyncio.run(answer())

    assert (reply.text, target.calls[1].body["messages"]) == ("Fine.", messages)
    assert guard.calls[0].text == "Where is my order?\n\nIn the post."
