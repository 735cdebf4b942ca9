"""Chromium, driven by Playwright. Set SCREENSHOTS to a folder to keep what `shot` takes."""

import os
from pathlib import Path

import pytest
from django.conf import settings

from tests.support.helpers import program


@pytest.fixture
def chromium(monkeypatch):
    from playwright.sync_api import expect, sync_playwright

    # Playwright runs an event loop under the test's own thread, which Django mistakes for async code.
    # So it lives for one test only.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    expect.set_options(timeout=20_000)
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=quiet)
        yield browser
        browser.close()


@pytest.fixture
def browse(chromium, server):
    """`browse(person)` gives a signed-in page. A script error or a CSP violation fails the test."""
    contexts, problems = [], []

    def open_page(person=None, **options):
        context = chromium.new_context(
            **{"base_url": server, "viewport": {"width": 1280, "height": 800}, **options}
        )
        contexts.append(context)
        if person:
            name = settings.SESSION_COOKIE_NAME
            context.add_cookies(
                [{"name": name, "value": person.client.cookies[name].value, "url": server}]
            )
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on(
            "console",
            lambda line: "Content Security Policy" in line.text and problems.append(line.text),
        )
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems


def shot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def assert_accessible(page):
    """axe finds no serious or critical fault."""
    from axe_playwright_python.sync_playwright import Axe

    faults = [
        v for v in Axe().run(page).response["violations"] if v["impact"] in ("serious", "critical")
    ]
    assert not faults, [
        (page.url, v["id"], [node["html"] for node in v["nodes"][:3]]) for v in faults
    ]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "chromium" in item.fixturenames:
            item.add_marker("browser")
