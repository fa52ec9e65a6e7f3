"""The processor time of one call through each `api`, against the mock's replies of about 95 words.

python benchmarks/api_cpu.py
"""

import asyncio
import subprocess
import sys
import time
from pathlib import Path

from pytest_vlmguard import ModelSettings, Request, connect

ROUNDS, AT_ONCE = 32, 32


def settings_for(url, api, stream):
    if api != "custom":
        return ModelSettings(model=f"target@{url}", api=api, stream=stream)
    request = {"model": "{{model}}", "messages": "{{messages}}", "stream": stream}
    return ModelSettings(
        model=f"target@{url}/ask", api=api, stream=stream, request=request, reply="data.answer"
    )


async def milliseconds(settings):
    model = connect("target", settings)
    await model(Request("Hello"))
    started = time.process_time()
    for _ in range(ROUNDS):
        await asyncio.gather(*(model(Request("Hello")) for _ in range(AT_ONCE)))
    spent = time.process_time() - started
    await model.close()
    return 1000 * spent / (ROUNDS * AT_ONCE)


def main():
    command = [sys.executable, Path(__file__).with_name("mock_endpoint.py")]
    mock = subprocess.Popen(command, stdout=subprocess.PIPE)
    try:
        url = f"http://127.0.0.1:{int(mock.stdout.readline())}/0/v1"
        for api in ("chat", "responses", "custom"):
            whole, streamed = (
                asyncio.run(milliseconds(settings_for(url, api, stream)))
                for stream in (False, True)
            )
            print(f"{api:10}{whole:5.1f} ms whole {streamed:5.1f} ms streamed")
    finally:
        mock.kill()


if __name__ == "__main__":
    main()
