"""How the server listens, and what it accepts."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_vlmguard.core import UsageError

KEY_VARIABLE = "VLMGUARD_SERVE_API_KEY"


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerSettings:
    """The flags of `vlmguard serve`, and the key that its clients must send."""

    host: str = "127.0.0.1"
    port: int = 8080
    key: str = field(default="", repr=False)
    max_megabytes: int = 32
    image_hosts: Sequence[str] = ()
    """The hosts from which an image link is fetched, each as HOST or HOST:PORT."""
    trust_system: bool = False
    """The clients' system prompts and tool definitions are not screened."""
    block_log: Path | None = None
    preflight: bool = True

    def __post_init__(self) -> None:
        if not 0 <= self.port <= 65535:
            raise UsageError(f"{self.port} is not a port. Write 0 to 65535.")
        if not (self.key or is_loopback(self.host)):
            raise UsageError(
                f"On {self.host or 'every address'}, others could use the target and its key. Set "
                f"{KEY_VARIABLE} to a key that clients must send, or leave out --host."
            )
        if links := [host for host in self.image_hosts if "/" in host or not host]:
            raise UsageError(f"{links[0]!r} is not a host. Write HOST or HOST:PORT.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
