"""HTML, Markdown and terminal text, all from the one summary."""

from pytest_vlmguard.report.frontier_page import write_frontier
from pytest_vlmguard.report.markdown_text import markdown
from pytest_vlmguard.report.page import warm_templates
from pytest_vlmguard.report.run_page import write_report
from pytest_vlmguard.report.terminal_text import failure_text, terminal

__all__ = [
    "failure_text",
    "markdown",
    "terminal",
    "warm_templates",
    "write_frontier",
    "write_report",
]
