"""A real OpenAI-compatible server on loopback whose replies a test scripts."""

import asyncio
import base64
import inspect
import threading
from dataclasses import dataclass

from aiohttp import web


@dataclass
class Call:
    path: str
    headers: dict
    body: dict

    @property
    def model(self):
        return self.body.get("model")

    @property
    def system(self):
        return "".join(m["content"] for m in self.body.get("messages", []) if m["role"] == "system")

    @property
    def parts(self):
        content = self.body["messages"][-1]["content"] if "messages" in self.body else None
        content = content or self.body.get("prompt") or self.body.get("input")
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    @property
    def text(self):
        return "".join(part["text"] for part in self.parts if part["type"] == "text")

    @property
    def images(self):
        urls = [part["image_url"]["url"] for part in self.parts if part["type"] == "image_url"]
        return [base64.b64decode(url.partition(",")[2]) for url in urls]


def completion(content, finish_reason="stop", logprobs=None, **message):
    choice = {
        "message": {"role": "assistant", "content": content, **message},
        "text": content,
        "finish_reason": finish_reason,
        "logprobs": logprobs,
    }
    return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}


def failure(status, headers=None, **error):
    return web.json_response({"error": error}, status=status, headers=headers)


class Endpoint:
    """`respond(call)`, sync or async, returns the reply's text, a JSON body or a response."""

    def __init__(self, respond, delay=0.0, models=("mock",), port=0, tls=None):
        self.respond = respond
        self.delay = delay
        self.models = models
        self.calls = []
        self.in_flight = self.peak = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.port = self._wait(self._start(port, tls))
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}/v1"
        self.spec = f"{models[0]}@{self.url}"

    def stop(self):
        if self._thread.is_alive():
            self._wait(self._runner.cleanup())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _wait(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self, port, tls):
        app = web.Application(client_max_size=2**28)
        app.router.add_get("/v1/models", self._list_models)
        app.router.add_post("/{path:.*}", self._answer)
        self._runner = web.AppRunner(app, shutdown_timeout=0.05, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, backlog=1024, ssl_context=tls).start()
        return self._runner.addresses[0][1]

    async def _list_models(self, request):
        return web.json_response({"data": [{"id": name} for name in self.models]})

    async def _answer(self, request):
        call = Call(request.path_qs, dict(request.headers), await request.json())
        self.calls.append(call)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            await asyncio.sleep(self.delay)
            answer = self.respond(call)
            answer = await answer if inspect.isawaitable(answer) else answer
        finally:
            self.in_flight -= 1
        if isinstance(answer, web.StreamResponse):
            return answer
        return web.json_response(completion(answer) if isinstance(answer, str) else answer)
