"""The server's life cycle, with a small program in vLLM's place."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pytest_vlmguard.core import FatalError, UsageError
from pytest_vlmguard.models import ModelSettings, Request, connect

from asking import ask, ask_all

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="vLLM runs on Linux")

PROGRAM = """#!{python}
import json, os, subprocess, sys, time
sys.path.insert(0, {tests!r})
from endpoint import Endpoint

stubborn = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"])
with open({starts!r}, "a") as starts:
    start = dict(arguments=sys.argv[1:], env=dict(os.environ), pids=[os.getpid(), stubborn.pid])
    print(json.dumps(start), file=starts)
if "--crash" in sys.argv:
    sys.exit("ValueError: no room for the weights\\nRuntimeError: engine failed")
if "--hang" not in sys.argv:
    port = int(sys.argv[sys.argv.index("--port") + 1])
    respond = lambda call: os._exit(1) if call.text == "die" else "Hi"
    Endpoint(respond, models=[sys.argv[2]], port=port)
time.sleep(600)
"""


@pytest.fixture
def starts(tmp_path, monkeypatch):
    """Gives the servers started so far, and checks at the end that none is left."""
    record, program = tmp_path / "starts.jsonl", tmp_path / "vllm"
    record.touch()
    tests = str(Path(__file__).parents[1])
    program.write_text(PROGRAM.format(python=sys.executable, tests=tests, starts=str(record)))
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def read():
        return [json.loads(line) for line in record.read_text().splitlines()]

    yield read
    wait_until(lambda: not any(running(pid) for start in read() for pid in start["pids"]))


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_roles_share_one_private_server(starts):
    async def run():
        settings = ModelSettings(model="vllm:org/m", revision="v2", serve_args=("--enforce-eager",))
        target, judge = connect("target", settings), connect("judge", settings)
        await asyncio.gather(target.start(), judge.start())
        await target.close()
        reply = await judge(Request("Hello"))
        await judge.close()
        return reply

    assert asyncio.run(run()).text == "Hi"
    (start,) = starts()
    assert not running(start["pids"][0])
    assert "--revision v2 --enforce-eager --host 127.0.0.1" in " ".join(start["arguments"])
    assert start["env"]["VLLM_NO_USAGE_STATS"] == "1"
    assert start["env"]["VLLM_API_KEY"] not in start["arguments"]


def test_failed_start_gives_the_cause(starts):
    with pytest.raises(UsageError, match=r"ValueError: no room for the weights.*\.log"):
        ask("vllm:org/m", serve_args=("--crash",))


def test_dead_server_stops_the_run(starts):
    async def run():
        model = connect("target", ModelSettings(model="vllm:org/m"))
        try:
            for _ in range(600):
                (error,) = await asyncio.gather(model(Request("die")), return_exceptions=True)
                if isinstance(error, FatalError):
                    break
                await asyncio.sleep(0.05)
        finally:
            await model.close()
        return error

    assert asyncio.run(run()).cause == "vLLM stopped"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_server_ends_with_its_parent(starts, ending):
    script = "from asking import ask; ask('vllm:org/m', serve_args=('--hang',))"
    parent = subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[1],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(starts)
    assert all(map(running, starts()[0]["pids"]))
    parent.send_signal(ending)
    parent.wait(60)


def test_server_cannot_be_put_on_the_network(starts):
    with pytest.raises(UsageError, match="cannot set --host"):
        ask_all("vllm:org/m", [], serve_args=("--host=localhost",))


def test_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with pytest.raises(UsageError, match=r'pip install "\.\[vllm\]"'):
        ask("vllm:org/m")
