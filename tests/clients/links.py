"""Follows every number that a finding cites, live and in a saved file, to its marked field.

links.py [SHARED_FOLDER]

It takes the project's own samples and, if it is given them, the shared recordings.
"""

import html
import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from serving import serving

PROJECT = Path(__file__).parents[2]
# The other recordings are of healthy work, and have hardly any findings.
SETS = ("faults", "field", "reports", "verdicts", "controllers", "page", "planted")
Opener = Callable[[str], str]


def armtap(*arguments: str | Path) -> str:
    done = subprocess.run(["armtap", *arguments], capture_output=True, text=True)
    assert done.returncode in (0, 1, 3), done.stderr
    return done.stdout


def element(page: str, tag: str, name: str) -> str:
    """From the element with this id on, up to the end of its article."""
    found = re.search(f'<{tag} [^>]*id="{re.escape(name)}".*?</article>', page, re.DOTALL)
    assert found, f"nothing has the id {name}"
    return found[0].replace("<wbr>", "")


def check(page: str, finding: Any, follow: Opener) -> Iterator[str]:
    """Says for each link whether its marked field has a value there."""
    card = element(page, "article", finding["id"])
    # Values from the wire are in code, and may have anything in them.
    unlinked = re.sub(r"<a .*?</a>|<code.*?</code>|<pre>.*?</pre>", "", card, flags=re.DOTALL)
    assert not re.search(r"\B#\d+\b", html.unescape(unlinked)), f"a dead number in {unlinked}"
    links = re.findall(r'<a href="([^"]*)">#(\d+)</a>', card)
    assert links, card
    for link, number in links:
        opened = follow(html.unescape(link))
        name = re.search(f'id="(w{number}(r\\d+)?-{finding["id"]})" open', opened)
        assert name, f"#{number} does not open under {finding['title']}"
        if finding["suspects"]:
            table = element(opened, "details", name[1]).split("</table>")[0]
            row = re.search('<tr class="suspect">.*?</tr>', table, re.DOTALL)
            assert row, f"#{number} marks no field"
            suspect, text = finding["suspects"][0], html.unescape(row[0])
            field = suspect["path"] in text or "planned" in suspect or not suspect["path"]
            assert field, f"#{number} marks {text}, and not {suspect['path']}"
            has_value = re.search(r'data-label="\w+">(?!<i>(?!\(absent))', row[0])
            yield "with a value" if has_value else "without one"


def check_file(findings: list[Any], *source: str | Path) -> Iterator[str]:
    page = armtap("report", "--format=html", *source)
    for finding in findings:
        yield from check(page, finding, lambda link: element(page, "details", link[1:]))


def check_live(sample: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as data:
        os.environ["ARMTAP_DATA_DIR"] = data
        armtap("import", sample)
        with serving("armtap", "serve", "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0") as link:
            cookies = urllib.request.HTTPCookieProcessor()
            browser = urllib.request.build_opener(cookies, urllib.request.ProxyHandler({}))

            def follow(query: str) -> str:
                return str(browser.open(link.split("?")[0] + query, timeout=30).read().decode())

            browser.open(link, timeout=30)
            for finding in shown():
                has_id = finding["resource"].startswith("/")
                start = f"?resource={urllib.parse.quote(finding['resource'])}" if has_id else "?"
                yield from check(follow(start), finding, follow)


def shown(*source: str | Path) -> list[Any]:
    findings = json.loads(armtap("report", "--format=json", *source))["findings"]
    alone = [it for it in findings if "symptom_of" not in it]
    return [it for it in alone if it["active"] or it["resource"].startswith("/")]


def main() -> None:
    os.environ.setdefault("TO_FAKE", "")
    samples = [*PROJECT.glob("examples/*.jsonl"), *PROJECT.glob("tests/fixtures/*/*.jsonl")]
    examples = PROJECT / "examples"
    with_plans = [[examples / "max-surge-loop.jsonl", examples / "max-surge-plan.json"]]
    for shared in map(Path, sys.argv[1:]):
        for folder in ["captures", *(f"recordings/{name}" for name in SETS)]:
            samples += sorted((shared / folder).glob("*.har"))
        for case in json.loads((shared / "plans/expected.json").read_text()).values():
            if case["input"][1:2] == ["--plan"]:
                with_plans.append([shared / "plans" / name for name in case["input"][::2]])

    counts: Counter[str] = Counter()
    for sample in samples:
        try:
            if findings := shown(sample):
                counts.update([*check_file(findings, sample), *check_live(sample)])
        except AssertionError as error:
            raise AssertionError(f"{sample.name}: {error}") from None
    for log, plan in with_plans:
        counts.update(check_file(shown(log, "--plan", plan), log, "--plan", plan))
    assert counts["with a value"] > 0
    print(f"Links to a marked field, in {len(samples) + len(with_plans)} samples: {dict(counts)}")


if __name__ == "__main__":
    main()
