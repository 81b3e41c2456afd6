"""A real Chromium, which notes every console error and every request that leaves its origin."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

PAGES = ["Overview", "Attribution", "Campaigns", "CTR", "Budget", "Data quality"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def browser(origin, **options):
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=QUIET)
        page = chromium.new_page(**{"viewport": {"width": 1280, "height": 900}} | options)
        page.set_default_timeout(60_000)
        page.faults = []

        def only_at_home(route):
            if route.request.url.startswith(origin):
                return route.continue_()
            page.faults.append(f"request to {route.request.url}")
            return route.abort()

        page.route("**/*", only_at_home)
        page.on("pageerror", lambda error: page.faults.append(str(error)))
        page.on(
            "console",
            lambda m: m.type == "error" and page.faults.append(f"{m.text} {m.location['url']}"),
        )
        yield page
        chromium.close()


def opened(frame, title):
    """The page's text, once it is drawn."""
    link = frame.locator("nav").get_by_role("link", name=title, exact=True)
    link.click()
    main = frame.locator(f"main[data-page='{link.get_attribute('href')[1:]}'][aria-busy='false']")
    return main.inner_text()
