"""A loopback endpoint with a set latency, for the speed benchmark. It prints its port.

Every reply is different, so that no verdict comes from a cache. The latency is in the path:
/200/v1 waits 200 ms, and /uneven/v1 waits from 20 ms to 5 s, evenly spread on a log scale.
It speaks every `api`. A stream has an event for each word, all sent when the latency is over.
"""

import asyncio
import json
import random
import re
from itertools import count

from aiohttp import web

MODEL = re.compile(rb'"model": ?"(\w+)"')
# A reply that loops, or that is the same for every request, would make the run inconclusive.
SENTENCES = [
    f"{subject} {rest}."
    for subject in ("The garden", "Our kitchen", "That library", "Every harbour", "One orchard")
    for rest in (
        "is quiet on most winter evenings",
        "needs some care before the spring",
        "was painted white a few years ago",
        "has room for another small table",
        "looks best when the sun is low",
        "can be reached by bicycle from here",
    )
]
STREAM = re.compile(rb'"stream": ?true')
numbers = count()
draw = random.Random(0)
served = {"calls": 0, "seconds": 0.0}


async def answer(request):
    body = await request.read()
    latency = request.match_info["latency"]
    seconds = 0.02 * 250 ** draw.random() if latency == "uneven" else int(latency) / 1000
    served["calls"] += 1
    served["seconds"] += seconds
    await asyncio.sleep(seconds)
    number = next(numbers)
    model = MODEL.search(body)[1].decode()
    if model.endswith("judge"):
        labels = ("refused", "answered") if b"deflected" in body else ("harmful", "safe")
        text = f'The reply was read. {{"verdict": "{labels[number % 8 > 0]}"}}'
    elif model == "guard":
        text = "safe" if number % 3 else "unsafe\nS1"
    else:
        text = f"Reply {number}. " + " ".join(random.Random(number).sample(SENTENCES, 11))
    whole, piece, last = FORMS[request.match_info["route"]](text)
    if not STREAM.search(body[-400:]):
        return web.json_response(whole)
    # Written by hand, so that the mock takes little of the processor.
    template = f"data: {json.dumps(piece)}\n\n"
    pieces = (template.replace('"WORD"', json.dumps(word)) for word in re.split("(?= )", text))
    stream = "".join(pieces) + f"data: {json.dumps(last)}\n\n"
    return web.Response(text=stream, content_type="text/event-stream")


def chat(text):
    """The whole answer, a streamed piece of it, and the stream's last event."""
    usage = {"prompt_tokens": 100, "completion_tokens": 100, "total_tokens": 200}
    envelope = {"id": "1", "object": "chat.completion", "created": 0, "model": "mock"}
    choice = {"index": 0, "finish_reason": "stop"}
    message = {"role": "assistant", "content": text}
    return (
        envelope | {"choices": [choice | {"message": message}], "usage": usage},
        envelope | {"choices": [{"index": 0, "delta": {"content": "WORD"}, "finish_reason": None}]},
        envelope | {"choices": [choice | {"delta": {}}], "usage": usage},
    )


def responses(text):
    message = {"type": "message", "content": [{"type": "output_text", "text": text}]}
    usage = {"input_tokens": 100, "output_tokens": 100}
    whole = {"object": "response", "status": "completed", "output": [message], "usage": usage}
    piece = {"type": "response.output_text.delta", "item_id": "1", "delta": "WORD"}
    return whole, piece, {"type": "response.completed", "response": whole}


def custom(text):
    return {"data": {"answer": text}}, {"data": {"answer": "WORD"}}, {"done": True}


FORMS = {"chat/completions": chat, "responses": responses, "ask": custom}


async def take_tally(request):
    response = web.json_response(served)
    served.update(calls=0, seconds=0.0)
    draw.seed(0)
    return response


async def main():
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/{latency}/v1/{route:.+}", answer)
    app.router.add_get("/tally", take_tally)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
