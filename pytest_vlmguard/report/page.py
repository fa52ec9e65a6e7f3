"""One self-contained HTML file from a template."""

import base64
import hashlib
from functools import cache
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_vlmguard.core.files import write_atomically
from pytest_vlmguard.core.text import counted, dollars
from pytest_vlmguard.report import wording

if TYPE_CHECKING:
    from jinja2 import Environment


def warm_templates() -> None:
    """Compile a run's page ahead of time, as from a thread while the run waits on its models."""
    for name in _environment().list_templates(extensions=["html"]):
        if name != "frontier.html":
            _environment().get_template(name)


def write_page(path: Path, template: str, **context: object) -> None:
    pieces = _environment().get_template(template).generate(context)
    write_atomically(path, b"".join(piece.encode(errors="replace") for piece in pieces))


@cache
def _environment() -> "Environment":
    import jinja2  # Late: the terminal's summary and Markdown need none of it.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,
    )
    environment.globals |= {"wording": wording, "asset": _asset, "digest": _digest}
    environment.filters |= {
        "dollars": dollars,
        "percent": wording.percent,
        "span": wording.span,
        "share": wording.share,
        "probability": wording.probability,
        "setting": wording.setting,
        "counted": counted,
        "number": "{:,}".format,
    }
    return environment


def _asset(*names: str) -> str:
    folder = resources.files(__package__) / "templates"
    return "".join((folder / name).read_text(encoding="utf-8") for name in names)


def _digest(source: str) -> str:
    """How a content security policy names the one script or style sheet that it allows."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
