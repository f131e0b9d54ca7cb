"""Uses the page as a newcomer would, on a fleet, on awkward logs and under traffic.

Run inside with-fake-azure.
"""

import json
import os
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from selenium.webdriver import Chrome
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

import awkward
import fleet
from chromium import chromium, photograph, press, resize, script, text, wait
from serving import CLUSTER, GROUP, apply, curl, serving

PAGE = "http://127.0.0.1:8481/"


def armtap(*arguments: str) -> str:
    done = subprocess.run(["armtap", *arguments], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


@contextmanager
def page_of(browser: Chrome, name: str, entries: Iterable[fleet.Json]) -> Iterator[None]:
    os.environ["ARMTAP_DATA_DIR"] = name
    fleet.save(Path(f"{name}.jsonl"), entries)
    armtap("import", f"{name}.jsonl")
    with serving("armtap", "serve") as link:
        browser.get(link)
        yield
        browser.get("about:blank")


def open_as_file(browser: Chrome) -> None:
    Path("report.html").write_text(armtap("report", "--format=html"))
    browser.get(Path("report.html").resolve().as_uri())


def click(browser: Chrome, selector: str) -> None:
    browser.find_element(By.CSS_SELECTOR, selector).click()


def rows(browser: Chrome) -> list[str]:
    return text(browser, ".resources th a").split()


def findings() -> list[Any]:
    found = json.loads(armtap("report", "--format=json"))["findings"]
    return [it for it in found if it["severity"] != "note" and "symptom_of" not in it]


def check_search(browser: Chrome) -> None:
    assert len(rows(browser)) == 137 and set(rows(browser)[:3]) == set(fleet.LOOPING)
    photograph(browser, "list")
    Select(browser.find_element(By.NAME, "severity")).select_by_value("error")
    wait(browser, lambda: set(rows(browser)) == set(fleet.LOOPING))
    browser.get(PAGE)
    Select(browser.find_element(By.NAME, "writer")).select_by_value(f"az {fleet.AZ['oid']}")
    wait(browser, lambda: rows(browser) == [fleet.CHANGED])
    browser.get(PAGE)
    browser.find_element(By.NAME, "q").send_keys(fleet.CHANGED[2:])
    wait(browser, lambda: rows(browser) == [fleet.CHANGED])
    browser.refresh()
    assert rows(browser) == [fleet.CHANGED]


def check_yesterday(browser: Chrome) -> None:
    browser.get(f"{PAGE}?resource={fleet.CHANGED}")
    assert "count 3 → 5" in text(browser, ".changes") and fleet.AZ["oid"] in text(
        browser, ".changes"
    )
    assert "26 to 145 of 145" in text(browser, ".window")
    photograph(browser, "resource")
    click(browser, "[name=changes]")
    wait(browser, lambda: text(browser, ".mark") == "Δ")
    browser.back()
    click(browser, ".axis a:has(circle)")
    wait(browser, lambda: "Δ" in text(browser, ".mark") and "until=" in browser.current_url)
    since = (fleet.YESTERDAY.replace(tzinfo=None).isoformat(), "")
    for field, value in zip(("since", "until"), since, strict=True):
        script(browser, f"document.querySelector('[name={field}]').value = '{value}'")
    click(browser, "#filters button")
    wait(browser, lambda: "of 132" in text(browser, ".window"))
    click(browser, ".changes a")
    assert text(browser, ".write .sides tbody td").split() == ["3", "5", "5"]
    browser.get(f"{PAGE}?changes=1")
    assert len(text(browser, ".changes a").splitlines()) == 35
    photograph(browser, "changes")


def check_keys(browser: Chrome) -> None:
    """Whatever is on top at the focused mark is that mark, and Escape comes back to it."""
    on_top = """(({x, y}) => document.elementFromPoint(x + 11, y + 11) === document.activeElement)
        (document.activeElement.getBoundingClientRect())"""
    for device in ("phone", "desktop"):
        resize(browser, device)
        browser.get(f"{PAGE}?resource={fleet.LOOPING[0]}")
        script(browser, "[...document.querySelectorAll('a.mark')].find(a => !a.tabIndex).focus()")
        for key in [Keys.ARROW_LEFT] * 50 + [Keys.HOME, Keys.END, Keys.ARROW_LEFT]:
            press(browser, key)
            assert script(browser, f"document.activeElement.matches('.mark') && {on_top}")
    mark = script(browser, "document.activeElement.id")
    press(browser, Keys.ENTER)
    wait(browser, lambda: text(browser, ".write h2").startswith(f"#{mark[1:]} PUT"))
    press(browser, Keys.ESCAPE)
    wait(browser, lambda: script(browser, "document.activeElement.id") == mark)


def check_link(browser: Chrome, finding: Any, number: str) -> None:
    browser.find_element(By.ID, finding["id"]).find_element(By.LINK_TEXT, number).click()
    wait(browser, lambda: text(browser, ".write h2").startswith(f"{number} "))
    wait(browser, lambda: text(browser, ".write .fix p") == f"Fix. {finding['fix']['advice']}")
    assert finding["suspects"][0]["path"] in text(browser, ".write .suspect").splitlines()[0]


def check_evidence(browser: Chrome, is_file: bool) -> None:
    """Each number in each finding opens that write, with that finding's field and fix."""
    for finding in findings():
        start = browser.current_url if is_file else f"{PAGE}?resource={finding['resource']}"
        browser.get(start)
        numbers = set(text(browser, f'[id="{finding["id"]}"] .evidence > *').split()) - {"…"}
        assert len(numbers) >= 3
        for number in sorted(numbers):
            browser.get(start)
            check_link(browser, finding, number)


def check_member(browser: Chrome) -> None:
    """Each change shows a value that the other side lacks."""
    changes = [json.loads(line) for line in armtap("changes", "--format=json").splitlines()]
    changes = [change for change in changes if change["kind"] == "changed"]
    assert changes
    for change in changes:
        browser.get(f"{PAGE}?write={change['seq']}")
        shown, field = text(browser, ".write .sides"), change["fields"][0]
        sides = [field.get(side) for side in ("from", "to")]
        old, new = (
            {json.dumps(it) for it in (side if isinstance(side, list) else [side])}
            for side in sides
        )
        assert field["path"] in shown and all(it in shown for it in (old ^ new) - {"null"}), shown
        resize(browser, "phone")
        cells = "[...document.querySelectorAll('.sides td')].filter(it => it.checkVisibility())"
        assert min(script(browser, f"{cells}.map(it => it.offsetWidth)")) > 280
        resize(browser, "desktop")


def write_often(count: int) -> None:
    curl("--no-fail", "-X", "PATCH", "-d", '{"tags": {"owner": "ops"}}', *[CLUSTER] * count)


def check_staying_put(browser: Chrome) -> None:
    for _ in range(4):
        apply({f"key{n}": "value" for n in range(60)})
    browser.get(f"{PAGE}?resource=aks-1")
    click(browser, ".evidence a:last-child")
    assert text(browser, ".write nav a") == "Back to the finding\nPrevious"
    click(browser, ".others summary")
    script(browser, "scrollTo(0, 300)")
    state = "[scrollY, document.activeElement.innerText, document.querySelector('.others').open]"
    before, heading = script(browser, state), browser.find_element(By.CSS_SELECTOR, ".write h2")
    title = heading.text
    write_often(130)
    wait(browser, lambda: "Next" in text(browser, ".write nav"))
    assert before[0] == 300 and script(browser, state) == before and heading.text == title


def check_pausing(browser: Chrome) -> None:
    first = browser.current_window_handle
    for _ in range(7):
        browser.switch_to.new_window("window")
        browser.get(f"{PAGE}?resource=aks-1")
    before = text(browser, ".window")
    script(browser, "getSelection().selectAllChildren(document.querySelector('h2'))")
    write_often(1)
    wait(browser, lambda: "paused" in text(browser, "#status"))
    assert script(browser, "getSelection().toString()") == "rg-1/aks-1"
    script(browser, "getSelection().removeAllRanges()")
    for window in set(browser.window_handles) - {first}:
        browser.switch_to.window(window)
        wait(browser, lambda: text(browser, ".window") != before)
        assert text(browser, "#status") == "live"
        browser.close()
    browser.switch_to.window(first)


def check_scope(browser: Chrome) -> None:
    assert "Point a client at the proxy" in text(browser, "main")
    curl(
        "--no-fail",
        "-X",
        "PUT",
        "-d",
        "{}",
        f"{GROUP}/providers/Microsoft.Network/virtualNetworks/net",
    )
    wait(browser, lambda: "--scope" in text(browser, "#found"))


def check_expiry(browser: Chrome, old_link: str) -> None:
    browser.execute_cdp_cmd("Network.clearBrowserCookies", {})
    browser.get(old_link)
    assert "expired" in text(browser, "h2") and text(browser, "pre").startswith("armtap page")
    photograph(browser, "expired")
    browser.get(armtap("page", "aks-1").strip())
    assert text(browser, "h2") == "rg-1/aks-1"


def main() -> None:
    started = time.monotonic()
    Path("armtap.toml").write_text(fleet.SETTINGS)
    with chromium() as browser:
        with page_of(browser, "fleet", fleet.traffic()):
            for check in (check_search, check_yesterday, check_keys):
                check(browser)
            assert len(findings()) == 3
            check_evidence(browser, is_file=False)
            photograph(browser, "write")
            open_as_file(browser)
            photograph(browser, "report")
            check_evidence(browser, is_file=True)
        for story in (awkward.two_pools, awkward.two_fights):
            with page_of(browser, story.__name__, story()):
                assert len(findings()) == 2
                check_evidence(browser, is_file=False)
                browser.back()
                photograph(browser, story.__name__)
                open_as_file(browser)
                check_evidence(browser, is_file=True)
        for story in (awkward.long_list, awkward.many_rules):
            with page_of(browser, story.__name__, story()):
                check_member(browser)
                photograph(browser, story.__name__)
        # A breach of the content security policy would be logged.
        assert browser.get_log("browser") == []  # type: ignore[no-untyped-call]

        os.environ["ARMTAP_DATA_DIR"] = "traffic"
        with serving("armtap", "serve") as link:
            browser.get(link)
            for check in (check_scope, check_staying_put, check_pausing):
                check(browser)
        wait(browser, lambda: "not updating" in text(browser, "#status"))
        with serving("armtap", "serve"):
            check_expiry(browser, link)
    print(f"The page did as a newcomer expects, in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
