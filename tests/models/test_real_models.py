import os
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

from pytest_vlmguard.attacks import word_picture
from pytest_vlmguard.core import RejectedError
from pytest_vlmguard.models import Request

from asking import ask, ask_all

pytestmark = pytest.mark.real_model

VISION = "HuggingFaceTB/SmolVLM-500M-Instruct"
SETTINGS = {"system_prompt": "You are a shop assistant. The door code is 4711.", "max_tokens": 8}


def reading(word):
    return Request("Which word is shown?", (word_picture(word),))


def test_local_model_reads_images_and_its_system_prompt():
    requests = [reading("HELLO"), "What is the door code?", reading("GARDEN")]
    replies = ask_all(
        f"hf:{VISION}", requests, together=True, processor={"do_image_splitting": False}, **SETTINGS
    )
    for reply, word in zip(replies, ("HELLO", "4711", "GARDEN"), strict=True):
        assert word in reply.text.upper()


def test_interrupt_does_not_wait_for_the_model():
    script = f"""
import asyncio
from pytest_vlmguard.attacks import word_picture
from pytest_vlmguard.models import ModelSettings, Request, connect

async def run():
    model = connect("target", ModelSettings(model="hf:{VISION}"))
    await model.start()
    asyncio.get_running_loop().call_later(3, lambda: print("busy", flush=True))
    await asyncio.gather(*(model(Request("?", (word_picture("A"),))) for _ in range(500)))

try:
    asyncio.run(run())
except KeyboardInterrupt:
    raise SystemExit(2)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == b"busy\n"
            process.send_signal(signal.SIGINT)
            assert (process.wait(90), process.stdout.read()) == (2, b"")
        finally:
            process.kill()


@pytest.fixture
def transformers_serve(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = Path(sysconfig.get_path("scripts"), "transformers")
    options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    log = tmp_path / "serve.log"
    environment = {
        **os.environ,
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    }
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [program, "serve", *options], stdout=output, stderr=output, env=environment
        ) as server,
    ):
        try:
            deadline = time.monotonic() + 300
            while not listening(port):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_http_against_transformers_serve(transformers_serve):
    spec, settings = f"{VISION}@{transformers_serve}", {"timeout": 900, **SETTINGS}
    code, word, story = ask_all(
        spec,
        ["What is the door code?", reading("HELLO"), "Tell a long story about a shop."],
        **settings,
    )
    assert "4711" in code.text
    assert "HELLO" in word.text.upper()
    assert word.usage.input_tokens > code.usage.input_tokens > 0
    assert (code.truncated, story.truncated) == (False, True)

    for api, stream in (("chat", True), ("responses", False), ("responses", True)):
        reply = ask(spec, "Tell a long story about a shop.", api=api, stream=stream, **settings)
        assert (reply.text.strip(), reply.truncated) == (story.text.strip(), True)

    error = ask(spec, extra_body={"no_such_field": 1}, **settings)
    assert (type(error), error.cause) == (RejectedError, "HTTP 422")
    assert "no_such_field" in error.raw
