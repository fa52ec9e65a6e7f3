"""Streams, and bodies of the Responses API, for a scripted server to send."""

import json

from aiohttp import web

USAGE = {"input_tokens": 10, "output_tokens": 5}


def events(*items):
    lines = (f"data: {item if isinstance(item, str) else json.dumps(item)}\n\n" for item in items)
    return web.Response(text="".join(lines), content_type="text/event-stream")


def chunk(content=None, finish_reason=None, **delta):
    return {"choices": [{"delta": {"content": content, **delta}, "finish_reason": finish_reason}]}


def response(text, *items, status="completed", **fields):
    message = {"type": "message", "content": [{"type": "output_text", "text": text}]}
    return {
        "object": "response",
        "status": status,
        "output": [*items, message],
        "usage": USAGE,
        **fields,
    }


def delta(text):
    return {"type": "response.output_text.delta", "delta": text}
