"""Both ends of the xdist channel. Workers make no calls and read no suite file."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec

from pytest_vlmguard.core import Case, Cell, Result
from pytest_vlmguard.session.items import Source


def open_channel(
    node: Any, source: Source, ask: Callable[[Cell, Callable[[Result | str], None]], None]
) -> None:
    channel = node.gateway.newchannel()

    def serve(message: tuple[int | None, bytes]) -> None:
        """Runs in execnet's receiver thread, so it must never wait."""
        number, payload = message

        def answer(result: Result | str) -> None:
            with suppress(OSError):  # The worker has died.
                channel.send((number, msgspec.json.encode(result)))

        if number is None:
            source.plan(msgspec.json.decode(payload, type=list[Cell]))
        else:
            ask(msgspec.json.decode(payload, type=Cell), answer)

    channel.setcallback(serve)
    cases = pickle.dumps(source.suite_cases)  # As trusted as the code that xdist sends a worker.
    node.workerinput["vlmguard"] = (channel, cases, source.shard)


class Remote:
    def __init__(self, workerinput: dict[str, Any]) -> None:
        self._channel, cases, self.shard = workerinput["vlmguard"]
        self._numbers = count()
        self.suite_cases: list[Case] = pickle.loads(cases)

    def plan(self, cells: Sequence[Cell]) -> None:
        self._channel.send((None, msgspec.json.encode(cells)))

    def wait_until_idle(self) -> None:
        """The engine is in the controller's process."""

    def wait(self, cell: Cell) -> Result | str:
        asked = next(self._numbers)
        self._channel.send((asked, msgspec.json.encode(cell)))
        # A timeout can abandon a request whose answer comes later. Without the number, the next
        # test would take that answer as its own.
        number = None
        while number != asked:
            number, payload = self._channel.receive()
        result: Result | str = msgspec.json.decode(payload, type=Result | str)
        return result
