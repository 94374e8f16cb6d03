"""A pytest plugin: `page` is a tab of headless Chromium that tolerates no error and no network."""

import shutil

import pytest

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 720}


@pytest.fixture(scope="session")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("There is no `chromium` on PATH. On Debian: sudo apt install chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport=DESKTOP, has_touch=True, offline=True)
    page, problems = context.new_page(), []

    def on_console(message):
        if message.type == "error":
            problems.append(f"console: {message.text} ({message.location['url']})")

    def on_request(request):
        if not request.url.startswith(("file:", "data:", "blob:", "about:")):
            problems.append(f"network request: {request.url}")

    page.on("console", on_console)
    page.on("pageerror", lambda error: problems.append(f"page error: {error}"))
    page.on("request", on_request)
    yield page
    context.close()
    assert not problems
