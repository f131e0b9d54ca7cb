"""Drives a loop through `armtap serve`, and looks for it everywhere, the browser included.

Run inside with-fake-azure.
"""

import json
import os
import subprocess
import urllib.request
from pathlib import Path
from typing import Any

from openapi_spec_validator import validate
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from chromium import chromium, photograph, press, script, text, wait
from serving import apply, serving

SURGE = "properties.agentPoolProfiles[name=system].upgradeSettings.maxSurge"
HOSTILE = "<script>document.title='run'</script><img src=x>"


def api(path: str) -> Any:
    headers = {"Authorization": f"Bearer {Path('data/api-token').read_text()}"}
    request = urllib.request.Request(f"http://127.0.0.1:8481{path}", headers=headers)
    return urllib.request.urlopen(request, timeout=20)


def check_page(browser: webdriver.Chrome) -> None:
    """The latest write opens by keyboard alone, with the suspect marked and the fix to hand."""
    assert SURGE in text(browser, ".finding.error")
    assert HOSTILE[:20] in text(browser, ".timeline") and browser.title.endswith("armtap")
    assert script(browser, "document.querySelectorAll('script, img').length") == 1
    script(browser, "[...document.querySelectorAll('a.mark')].find(a => !a.tabIndex).focus()")
    press(browser, Keys.ARROW_LEFT, Keys.ENTER)
    wait(browser, lambda: SURGE in text(browser, ".write .suspect"))
    assert text(browser, ".write .suspect").split()[-3:] == ['"10%"', "(absent)", '"10%"']
    assert 'max_surge = "10%"' in text(browser, ".write pre")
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
            browser.find_element(By.LINK_TEXT, "aks-1").click()
            assert browser.find_element(By.ID, finding["id"])
            check_everywhere(finding["id"])
            check_page(browser)
            photograph(browser, "live")
            validate(json.load(api("/openapi.json")))
            browser.get("about:blank")

        with serving("armtap", "serve"):
            check_everywhere(finding["id"])
            browser.get("http://127.0.0.1:8481/?resource=aks-1")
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
