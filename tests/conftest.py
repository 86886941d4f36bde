import os
import shutil
import signal

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, and some tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("needs Chromium")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium) as launched,
    ):
        yield launched


@pytest.fixture
def visit(browser):
    """A function that opens a page, offline. A script's error or a request fails the test."""
    pages, trouble = [], []

    def note_request(request):
        if not request.url.startswith(("file:", "data:")):
            trouble.append(request.url)

    def open_page(path, width=1100, **options):
        page = browser.new_page(offline=True, viewport={"width": width, "height": 700}, **options)
        pages.append(page)
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", note_request)
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble
