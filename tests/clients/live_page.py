"""Checks what the live page does while things change around it, in Chromium and in Firefox.

Run inside with-fake-azure.
"""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webdriver import WebDriver
from selenium.webdriver.support.select import Select

import fleet
from chromium import chromium, press, resize, script, text, wait
from serving import server

PAGE = "http://127.0.0.1:8481/"
NAME = "ledger-weu"


def firefox() -> WebDriver:
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr") or "firefox"
    options.add_argument("--headless")
    return webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver")))


def as_copied(command: str) -> str:
    return subprocess.check_output(["sh", "-c", command], text=True, cwd="/")


class Log:
    """Adds changes to a data directory whose name needs quoting."""

    def __init__(self, folder: str) -> None:
        self.options = ["--data-dir", f"{folder}'s log"]
        self.count = 0

    def change(self, writer: fleet.Json = fleet.TERRAFORM, days_ago: int = 0) -> None:
        self.count += 1
        day = fleet.NOW.replace(hour=0, minute=0, second=0) - timedelta(days=days_ago)
        when, state = day + timedelta(seconds=2 * self.count), fleet.document(self.count)
        fleet.save(Path("change.jsonl"), fleet.write(NAME, when, writer, state, state))
        subprocess.run(
            ["armtap", "import", "change.jsonl", *self.options], check=True, capture_output=True
        )


@contextmanager
def forwarded(port: int) -> Iterator[str]:
    """As Compose or `kubectl port-forward` does it."""
    ends = [f"TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr", "TCP:127.0.0.1:8481"]
    with subprocess.Popen(["socat", *ends]) as forwarder:
        try:
            time.sleep(0.5)
            yield f"http://localhost:{port}/"
        finally:
            forwarder.terminate()


def rows(browser: WebDriver) -> int:
    return len(text(browser, ".changes a").splitlines())


def sign_in(browser: WebDriver) -> None:
    link = as_copied(text(browser, "pre"))
    browser.find_element(By.NAME, "login").send_keys(link.strip(), Keys.ENTER)


def check_signing_in(browser: WebDriver) -> None:
    with forwarded(18481) as page:
        browser.get(f"{page}?resource={NAME}")
        sign_in(browser)
        wait(browser, lambda: NAME in text(browser, "h2"))
        assert browser.current_url == f"{page}?resource={NAME}"
        browser.delete_all_cookies()
        wait(browser, lambda: "signed out" in text(browser, "#status"))
        browser.find_element(By.LINK_TEXT, "sign in").click()
        wait(browser, lambda: "not signed in" in text(browser, "h2"))
        sign_in(browser)
        wait(browser, lambda: text(browser, "#status") == "live")
        browser.get(f"{page}?write=3")
        assert NAME in as_copied(text(browser, ".write code"))
        browser.get("about:blank")


def check_dates(browser: WebDriver) -> None:
    browser.get(f"{PAGE}?changes=1")
    assert rows(browser) == 3
    for shortcut, expected in (("Yesterday", 1), ("Today", 2)):
        browser.find_element(By.LINK_TEXT, shortcut).click()
        wait(browser, lambda: shortcut.lower() in browser.current_url)  # noqa: B023
        assert rows(browser) == expected
    day = str((fleet.NOW - timedelta(days=1)).date())
    for field in ("since", "until"):
        browser.find_element(By.NAME, field).clear()
        browser.find_element(By.NAME, field).send_keys(day)
    press(browser, Keys.ENTER)
    wait(browser, lambda: day in browser.current_url and rows(browser) == 1)


def check_focus_and_escape(browser: WebDriver, log: Log) -> None:
    start = f"{PAGE}?changes=1&since=today"
    browser.get(start)
    script(browser, "document.querySelector('.changes a').focus()")
    row, before = script(browser, "document.activeElement.innerText"), rows(browser)
    for _ in range(4):
        log.change()
    wait(browser, lambda: rows(browser) == before + 4)
    press(browser, Keys.ENTER)
    wait(browser, lambda: text(browser, ".write h2").startswith(row))
    press(browser, Keys.ESCAPE)
    wait(browser, lambda: script(browser, "document.activeElement.innerText") == row)
    assert browser.current_url.startswith(f"{start}#")

    browser.get(f"{PAGE}?q=ledger")
    browser.find_element(By.LINK_TEXT, NAME).click()
    wait(browser, lambda: NAME in text(browser, "h2"))
    press(browser, Keys.ESCAPE)
    wait(browser, lambda: browser.current_url == f"{PAGE}?q=ledger")


def check_menu(browser: WebDriver, log: Log) -> None:
    browser.get(PAGE)
    menu, chosen = (
        Select(browser.find_element(By.NAME, "writer")),
        f"azurerm {fleet.TERRAFORM['oid']}",
    )
    menu.select_by_value(chosen)
    before = len(menu.options)
    log.change(fleet.AZ)
    wait(browser, lambda: len(menu.options) == before + 1)
    assert script(browser, "document.querySelector('[name=writer]').value") == chosen


def check_suspension(browser: WebDriver, log: Log, process: subprocess.Popen[str]) -> None:
    browser.get(f"{PAGE}?changes=1")
    before = rows(browser)
    process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(7)
        assert "not updating" in text(browser, "#status")
    finally:
        process.send_signal(signal.SIGCONT)
    wait(browser, lambda: text(browser, "#status") == "live")
    resumed = time.monotonic()
    log.change()
    wait(browser, lambda: rows(browser) == before + 1)
    assert time.monotonic() - resumed < 10


def check_badge(browser: webdriver.Chrome) -> None:
    resize(browser, "phone")
    browser.get(f"{PAGE}?resource={NAME}")
    covered = """(badge => [...document.querySelectorAll('h1, nav, main')].filter(other => {
        const it = other.getBoundingClientRect();
        return it.left < badge.right && badge.left < it.right
            && it.top < badge.bottom && badge.top < it.bottom;
    }).length)(document.getElementById('status').getBoundingClientRect())"""
    for top in (0, 300):
        script(browser, f"scrollTo(0, {top})")
        assert text(browser, "#status") == "live" and script(browser, covered) == 0
    resize(browser, "desktop")


def main() -> None:
    os.environ.pop("ARMTAP_DATA_DIR", None)
    for start in (chromium, firefox):
        log = Log(str(Path(start.__name__).resolve()))
        for days_ago in (1, 1, 0, 0):
            log.change(days_ago=days_ago)
        with start() as browser, server("armtap", "serve", *log.options) as (process, link):
            check_signing_in(browser)
            browser.get(link)
            check_dates(browser)
            check_focus_and_escape(browser, log)
            check_menu(browser, log)
            check_suspension(browser, log, process)
            if isinstance(browser, webdriver.Chrome):
                check_badge(browser)
        print(f"The live page held up in {start.__name__}")


if __name__ == "__main__":
    main()
