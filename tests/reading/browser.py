"""Uses a page in headless Chromium, and prints what it saw as JSON.

usage: browser.py PAGE [SCREENSHOT]
"""

import json
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
    errors: list[str] = []
    requests: list[str] = []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path(sys.argv[1]).resolve().as_uri())
    if len(sys.argv) > 2:
        page.screenshot(path=sys.argv[2], full_page=True)

    def texts(selector: str) -> list[str]:
        return page.locator(selector).all_text_contents()

    seen = {
        "title": page.title(),
        "status": page.inner_text("#status"),
        "remarks": texts("#remarks li"),
        "names": texts("#kernels td:first-child"),
        "zones": texts("#zones td:first-child"),
        "cut_names": page.locator("#kernels td:first-child").evaluate_all(
            "cells => cells.filter(it => it.scrollWidth > it.clientWidth).length"
        ),
        "histograms": page.locator("#kernels path[d^=M]").count(),
        "sections": page.locator("section:visible h2").all_text_contents(),
        "pictures": page.evaluate("[...document.images].map(it => it.naturalWidth > 0)"),
        "overflows": page.evaluate("document.documentElement.scrollWidth > innerWidth"),
    }
    if page.is_visible("#kernels"):
        page.click("#kernels th:has-text('Total')")
    seen["ascending"] = texts("#kernels td:first-child")

    canvas = page.locator("#timeline canvas")
    if canvas.is_visible():
        canvas.hover(position={"x": 300, "y": 40})
        seen["tip"] = page.text_content("#tip")
        before = canvas.evaluate("it => it.toDataURL()"), texts("#timeline-hint")
        page.mouse.wheel(0, -400)
        page.wait_for_function("old => document.querySelector('#timeline-hint').textContent != old", arg=before[1][0])
        seen["zooms"] = canvas.evaluate("it => it.toDataURL()") != before[0]
    seen["hacked"] = page.evaluate("'hacked' in window")
    seen["errors"] = errors
    seen["requests"] = [url for url in requests if url != page.url and not url.startswith("data:")]
    print(json.dumps(seen))
