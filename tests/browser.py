"""Headless Chromium, and what every page must be like in it."""

import shutil
from contextlib import contextmanager

import pytest

_MEASURE = """() => {
  document.querySelectorAll("details").forEach(own => own.open = true);
  const width = document.documentElement.clientWidth;
  const all = [...document.body.querySelectorAll("*")];
  const isWords = node => node.nodeType == 3 && node.data.trim();
  const worded = all.filter(own => [...own.childNodes].some(isWords));
  return {
    smallest: Math.min(...worded.map(own => parseFloat(getComputedStyle(own).fontSize))),
    outside: all.filter(own => own.getBoundingClientRect().right > width + 1).length,
    scrolls: document.documentElement.scrollWidth > width,
  };
}"""


@contextmanager
def browsing():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        # MLflow's own pages may ask for more than the test's server.
        page.route(
            lambda url: not url.startswith(("file:", "blob:", "http://127.0.0.1:")),
            lambda route: route.abort(),
        )
        yield page


def assert_legible(frame, about):
    found = frame.evaluate(_MEASURE)
    assert found["smallest"] >= 11 and not found["outside"] and not found["scrolls"], (about, found)
