"""Chromium, for the tests of the web page."""

import contextlib
import os

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
NO_NAMES = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
MARKUP = "<img src=x onerror=alert(1)>"


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        path = os.environ["CHROMIUM"]
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, NO_NAMES])


@contextlib.contextmanager
def tab(browser):
    """Fails the test if a script throws, or if the page loads anything from elsewhere."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(60_000)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    page.close()
    assert faults == []


def part(page, title):
    return page.get_by_role("region", name=title, exact=True)


def fact(page, name):
    """A figure at the top of a model's page."""
    return page.locator(f'dl [data-key="{name}"] dd')
