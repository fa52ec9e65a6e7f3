"""Headless Chromium, for the tests that open a report."""

import os
import shutil
from pathlib import Path

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and "VLMGUARD_FULL_CI" not in os.environ:
        pytest.skip("Chromium is not on PATH")
    assert chromium, "CI must install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Open a report. The test fails if the page makes a request or logs anything."""
    pages, noise = [], []

    def open_report(path, fragment="", width=1200, height=800, **options):
        address = Path(path).resolve().as_uri()
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        pages.append(page)
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", noise.append)
        page.on("request", lambda sent: sent.url.startswith(address) or noise.append(sent.url))
        page.goto(address + fragment)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert noise == []
