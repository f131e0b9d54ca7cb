"""What the checks that drive the page have in common."""

import os
import shutil
from collections.abc import Callable
from typing import Any

from selenium import webdriver
from selenium.webdriver.remote.webdriver import WebDriver
from selenium.webdriver.support.ui import WebDriverWait

WIDTHS = {"desktop": (1240, 1000), "phone": (390, 844)}


def chromium() -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or "chromium"
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync window-size=1240,1100"
    for flag in flags.split() + (["no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def script(browser: WebDriver, code: str) -> Any:
    return browser.execute_script(f"return {code}")


def wait(browser: WebDriver, holds: Callable[[], bool]) -> None:
    WebDriverWait(browser, 30).until(lambda _: holds())


def text(browser: WebDriver, selector: str) -> str:
    """What can be seen of the elements that match."""
    shown = f"[...document.querySelectorAll('{selector}')].filter(it => it.checkVisibility())"
    return str(script(browser, f"{shown}.map(it => it.innerText).join('\\n')"))


def press(browser: WebDriver, *keys: str) -> None:
    webdriver.ActionChains(browser).send_keys(*keys).perform()


def resize(browser: webdriver.Chrome, device: str) -> None:
    width, height = WIDTHS[device]
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def photograph(browser: webdriver.Chrome, name: str) -> None:
    """Tries both widths and both schemes. SCREENSHOTS names a folder for the pictures."""
    for device in ("phone", "desktop"):
        resize(browser, device)
        backgrounds = set()
        for scheme in ("dark", "light"):
            media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
            browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
            backgrounds.add(script(browser, "getComputedStyle(document.body).backgroundColor"))
            if folder := os.environ.get("SCREENSHOTS"):
                browser.save_screenshot(f"{folder}/{name}-{device}-{scheme}.png")
        assert len(backgrounds) == 2
        assert script(browser, "document.documentElement.scrollWidth <= innerWidth"), (name, device)
