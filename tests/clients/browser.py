"""Drives a loop through `armtap serve`, and looks for it everywhere, the browser included.

Run inside with-fake-azure. With a folder as its argument, it leaves screenshots there.
"""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from openapi_spec_validator import validate
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import WebDriverWait

from serving import apply, serving

SURGE = "properties.agentPoolProfiles[name=system].upgradeSettings.maxSurge"
HOSTILE = "<script>document.title='run'</script><img src=x>"


def chromium() -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or "chromium"
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync window-size=1240,1100"
    for flag in flags.split() + (["no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def api(path: str) -> Any:
    headers = {"Authorization": f"Bearer {Path('data/api-token').read_text()}"}
    request = urllib.request.Request(f"http://127.0.0.1:8481{path}", headers=headers)
    return urllib.request.urlopen(request, timeout=20)


def script(browser: webdriver.Chrome, code: str) -> Any:
    return browser.execute_script(f"return {code}")


def wait(browser: webdriver.Chrome, holds: Callable[[], bool]) -> None:
    WebDriverWait(browser, 20).until(lambda _: holds())


def text(browser: webdriver.Chrome, selector: str) -> str:
    return str(script(browser, f"document.querySelector('{selector}')?.innerText ?? ''"))


def photograph(browser: webdriver.Chrome, name: str) -> None:
    backgrounds = set()
    for scheme in ("dark", "light"):
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        backgrounds.add(script(browser, "getComputedStyle(document.body).backgroundColor"))
        if sys.argv[1:]:
            browser.save_screenshot(f"{sys.argv[1]}/{name}-{scheme}.png")
    assert len(backgrounds) == 2


def check_page(browser: webdriver.Chrome) -> None:
    """The latest write opens by keyboard alone, with the suspect marked and the fix to hand."""
    assert SURGE in text(browser, ".finding.error")
    assert HOSTILE[:20] in text(browser, ".timeline") and browser.title == "armtap"
    assert script(browser, "document.querySelectorAll('script, img').length") == 1
    script(browser, "[...document.querySelectorAll('a.mark')].find(a => !a.tabIndex).focus()")
    webdriver.ActionChains(browser).send_keys(Keys.ARROW_LEFT, Keys.ENTER).perform()
    wait(browser, lambda: SURGE in text(browser, ".write.open .suspect"))
    assert text(browser, ".write.open .suspect").split()[-3:] == ['"10%"', "(absent)", '"10%"']
    assert 'max_surge = "10%"' in text(browser, ".write.open pre")
    # A breach of the content security policy would be logged.
    assert browser.get_log("browser") == []  # type: ignore[no-untyped-call]


def check_everywhere(finding_id: str) -> None:
    report = subprocess.run(["armtap", "report", "--format=json"], capture_output=True)
    findings = json.load(api("/v1/findings"))["findings"]
    assert report.returncode == 1 and json.loads(report.stdout)["findings"] == findings
    assert (findings[0]["id"], findings[0]["suspects"][0]["path"]) == (finding_id, SURGE)
    metric = 'armtap_active_findings{rule="write-loop",severity="error"} 1\n'
    assert metric in api("/metrics").read().decode()


def main() -> None:
    os.environ["ARMTAP_DATA_DIR"] = "data"
    with chromium() as browser:
        with serving("armtap", "serve") as link:
            browser.get(link)
            wait(browser, lambda: text(browser, "#status") == "live")
            events = api("/v1/events")
            for owner in (HOSTILE, "ops", HOSTILE, "ops"):
                apply({"owner": owner}, "AZURECLI/2.91.0")
            for _ in range(4):
                apply({"owner": "ops"})
            streamed = (json.loads(line[5:]) for line in events if line.startswith(b"data:"))
            finding = next(each for each in streamed if each.get("severity") == "error")
            # The page has not been loaded again since it was empty.
            wait(browser, lambda: "4 identical PUTs" in text(browser, "main"))
            assert browser.find_element(By.ID, finding["id"])
            check_everywhere(finding["id"])
            check_page(browser)
            photograph(browser, "live")
            validate(json.load(api("/openapi.json")))
            browser.get("about:blank")

        with serving("armtap", "serve"):
            check_everywhere(finding["id"])
            browser.get("http://127.0.0.1:8481/")
            check_page(browser)
            browser.get("about:blank")

        with open("report.html", "w") as file:
            subprocess.run(["armtap", "report", "--format=html"], stdout=file)
        browser.get(Path("report.html").resolve().as_uri())
        check_page(browser)
        photograph(browser, "file")
    print("One finding in the CLI, the API, the events, the metrics, the page and the file")


if __name__ == "__main__":
    main()
