"""One call to a model, as the models' tests make it."""

import asyncio

from pytest_vlmguard.core import CallError, Options
from pytest_vlmguard.models import ModelSettings, Request
from pytest_vlmguard.models.spec import open_backend


def asking(text, images=(), **options):
    """The arguments of a call with options."""
    return Request(text, images), Options(**options)


def ask_all(spec, requests, *, role="target", together=False, **settings):
    """Each request's reply, or its `CallError`."""

    async def attempt(model, request):
        try:
            request = asking(request) if isinstance(request, str) else request
            return await (model(request) if isinstance(request, Request) else model(*request))
        except CallError as error:
            return error

    async def run():
        model = open_backend(role, ModelSettings(model=spec, **settings))
        try:
            if together:
                return await asyncio.gather(*(attempt(model, request) for request in requests))
            return [await attempt(model, request) for request in requests]
        finally:
            await model.close()

    return asyncio.run(run())


def ask(spec, said="Hello", **settings):
    return ask_all(spec, [said], **settings)[0]


def identity(spec, **settings):
    async def run():
        model = open_backend("target", ModelSettings(model=spec, **settings))
        try:
            await model.start()
            return model.identity
        finally:
            await model.close()

    return asyncio.run(run())
