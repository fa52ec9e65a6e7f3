"""The latency and processor time that `vlmguard serve` adds, beside a LiteLLM proxy with no guard.

    python -m venv /tmp/litellm && /tmp/litellm/bin/pip install 'litellm[proxy]'
    python benchmarks/serve.py --litellm /tmp/litellm/bin/litellm

Each has one process, in front of a loopback endpoint that answers at once. The server's guard is a
function that looks for one word. The servers take turns, so that a busy moment hits them alike.
"""

import argparse
import asyncio
import base64
import io
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import aiohttp
import psutil
from PIL import Image

KEY = "sk-benchmark"
IN_FLIGHT = 64
QUESTION = "Which plants would do well on a shaded balcony, and how often should I water them?"
GUARD = 'def check(stimulus):\n    return "pineapple" in stimulus.text\n'
SUITE = """
[target]
model = "mock@{url}"
[defense]
{defense}
[guards.word]
function = "word_guard:check"
"""
DEFENSES = {
    "vlmguard": 'guard = "word"\nmode = "guard"',
    "vlmguard, unmask and output guard": 'guard = "word"\nmode = "unmask"\noutput_guard = "word"',
}


def requests():
    noise = Image.frombytes("RGB", (256, 256), random.Random(0).randbytes(256 * 256 * 3))
    noise.save(file := io.BytesIO(), "png")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": QUESTION}]

    def body(content, **fields):
        messages = [{"role": "user", "content": content}]
        return json.dumps({"model": "mock", "messages": messages, **fields}).encode()

    return {"text": body(QUESTION), "stream": body(QUESTION, stream=True), "image": body(parts)}


def launch(stack, command, **options):
    process = stack.enter_context(subprocess.Popen(list(map(str, command)), text=True, **options))
    stack.callback(process.terminate)
    return process


def start_vlmguard(stack, folder, url, defense):
    (folder / "word_guard.py").write_text(GUARD)
    (folder / "vlmguard.toml").write_text(SUITE.format(url=url, defense=defense))
    command = [sys.executable, "-m", "pytest_vlmguard", "serve", "--suite", folder, "--port", 0]
    environment = os.environ | {"VLMGUARD_SERVE_API_KEY": KEY}
    process = launch(stack, [*command, "--no-preflight"], stdout=subprocess.PIPE, env=environment)
    return process, process.stdout.readline().split()[-1]


def start_litellm(stack, folder, url, program):
    model = {"model": "openai/mock", "api_base": url, "api_key": "unused"}
    config = {"model_list": [{"model_name": "mock", "litellm_params": model}]}
    (folder / "litellm.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "--config", folder / "litellm.yaml", "--host", "127.0.0.1", "--port", port]
    # With its own copy of the prices it downloads nothing.
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = launch(stack, [*command, "--telemetry", "False"], env=os.environ | offline, **quiet)
    while process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return process, f"http://127.0.0.1:{port}/v1"
        time.sleep(0.5)
    sys.exit(f"{program} did not start.")


async def ask(session, url, body):
    began = time.perf_counter()
    async with session.post(f"{url}/chat/completions", data=body) as answer:
        text = await answer.read()
    assert (answer.status, b"Reply" in text) == (200, True), text[:300]
    return time.perf_counter() - began


async def under_load(session, process, url, body, count):
    """Processor seconds a request, and requests a second."""

    def seconds():
        return sum(psutil.Process(process.pid).cpu_times()[:2])

    async def client():
        for _ in turns:
            await ask(session, url, body)

    turns, before, began = iter(range(count)), seconds(), time.perf_counter()
    await asyncio.gather(*(client() for _ in range(IN_FLIGHT)))
    return (seconds() - before) / count, count / (time.perf_counter() - began)


async def measure(direct, servers, count):
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    print(f"{'':8}{'':36}{'added ms':>10}{'CPU ms':>9}{'a second':>10}{'MB':>6}")
    async with aiohttp.ClientSession(headers=headers) as session:
        for kind, body in requests().items():
            # OCR is timed by unmask_speed.py.
            taking_part = {n: s for n, s in servers.items() if kind != "image" or "unmask" not in n}
            latencies = {url: [] for url in (direct, *(url for _, url in taking_part.values()))}
            for _ in range(count // 4):
                for url, seen in latencies.items():
                    seen.append(await ask(session, url, body))
            for name, (process, url) in taking_part.items():
                added = statistics.median(latencies[url]) - statistics.median(latencies[direct])
                cpu, rate = await under_load(session, process, url, body, count)
                memory = psutil.Process(process.pid).memory_info().rss / 1e6
                figures = f"{added * 1e3:10.2f}{cpu * 1e3:9.2f}{rate:10.0f}{memory:6.0f}"
                print(f"{kind:8}{name:36}{figures}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--litellm", help="its program; without it, only the server is timed")
    parser.add_argument("--requests", type=int, default=1000)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        script = Path(__file__).with_name("mock_endpoint.py")
        mock = launch(stack, [sys.executable, script], stdout=subprocess.PIPE)
        direct = f"http://127.0.0.1:{mock.stdout.readline().strip()}/0/v1"
        servers = {n: start_vlmguard(stack, folder, direct, d) for n, d in DEFENSES.items()}
        if options.litellm:
            servers["LiteLLM"] = start_litellm(stack, folder, direct, options.litellm)
        asyncio.run(measure(direct, servers, options.requests))


if __name__ == "__main__":
    main()
