"""Chromium, driven by Playwright, on the page of a running graph."""

import re

from playwright.sync_api import Browser, Playwright

from benchmarks.graphs import Running, until

# Without these, Chromium calls its maker's servers at every start.
QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def launch_chromium(playwright: Playwright, program: str, *flags: str) -> Browser:
    return playwright.chromium.launch(executable_path=program, args=[*QUIET_FLAGS, *flags])


def page_address(run: Running) -> str:
    until(lambda: "http://" in run.stdout or run.ended)
    if found := re.search(r"http://\S+", run.stdout):
        return found[0]
    raise RuntimeError(f"the page's address was not printed:\n{run.stderr}")
