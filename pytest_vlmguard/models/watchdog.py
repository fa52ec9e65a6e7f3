"""Runs a command until standard input closes, then ends its whole process group.

The parent holds the other end of that pipe, so even `kill -9` on it leaves no server behind.
This file is run by its path, and imports only the standard library.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from threading import Event, Thread

_GRACE_SECONDS = 5


def main(command: list[str]) -> None:
    over = Event()
    for request in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(request, lambda *_: over.set())
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)

    def await_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        over.set()

    Thread(target=await_parent, daemon=True).start()
    while server.poll() is None and not over.wait(0.1):
        pass
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(server.pid, signal.SIGTERM)
        server.wait(_GRACE_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
    server.wait()


if __name__ == "__main__":
    main(sys.argv[1:])
