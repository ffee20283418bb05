import shutil

import pytest
from playwright.sync_api import sync_playwright

SCREENS = {
    "laptop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True},
}


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def screen():
    """A test overrides this by parametrising it."""
    return "laptop"


@pytest.fixture
def opened(browser, screen):
    """Opens a file in a page that must log nothing and fetch nothing."""
    page, faults = browser.new_page(offline=True, **SCREENS[screen]), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def at(path):
        page.goto(path.as_uri())
        page.wait_for_timeout(50)
        return page

    yield at
    page.close()
    assert faults == []
