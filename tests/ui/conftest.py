"""A browser, a page that notices faults, and a copy of the example site."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from page_support import PROJECT

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        program = shutil.which("chromium")
        assert program, "tools/test installs Chromium"
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def site(tmp_path):
    return shutil.copytree(PROJECT / "examples", tmp_path / "site")


@pytest.fixture
def page(browser):
    """Fails on a script's error, a dialog, a breach of the policy, or a request to another origin."""
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        page, faults, urls = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda it: "Failed to load resource" in it.text or faults.append(it.text))
        page.on("request", lambda request: urls.append(request.url))
        page.urls = urls
        yield page
        assert faults == [] and len({url.split("/")[2] for url in urls}) == 1
