"""A pytest gate on attack success and over-refusal for vision-language models.

The public names stand in `api`. They load on first use, since every pytest run imports this file.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_vlmguard.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # `from pytest_vlmguard import store` asks here first, and pytest asks for its own names.
        is_module = find_spec(f"{__name__}.{name}") is not None
        if is_module or (name.startswith(("_", "pytest")) and name != "__all__"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.api"), name)
