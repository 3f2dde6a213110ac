import pytest
from browsing import chromium, tab


# Not for the session, since a thread can have only one Playwright, and other folders use it too.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with tab(browser) as page:
        yield page
