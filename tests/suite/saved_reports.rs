//! What a report must say for itself, once it has been saved and passed on.

use serde_json::{Value, json};

use crate::support::plan::change;
use crate::support::scenario::*;
use crate::support::*;

const FORMATS: [&str; 6] = ["text", "json", "markdown", "html", "github", "sarif"];

fn surge_loop() -> Scenario {
    let pool = |settings: Value| with_pool(json!({"upgradeSettings": settings}));
    Scenario::aks().loops(&pool(json!({})), &pool(json!({"maxSurge": "10%"})))
}

fn in_one_line(output: Output) -> String {
    output.out.replace("&#39;", "'").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn every_format_gives_its_source_its_date_and_its_filter() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("private")).unwrap();
    sandbox.write("private/loop.har", surge_loop().har());
    sandbox.armtap(&["import", "private/loop.har"]).expect(0, "imported");
    let today = || jiff::Timestamp::now().strftime("%F").to_string();
    for format in FORMATS {
        let report = |more: &[&str]| {
            in_one_line(sandbox.armtap(&[&["report", "--format", format], more].concat()))
        };
        let (before, whole, after) = (today(), report(&["private/loop.har"]), today());
        assert!(whole.contains("loop.har") && !whole.contains("--writer"), "{whole}");
        assert!(whole.contains(&before) || whole.contains(&after), "{whole}");
        let filtered = report(&["--writer=azurerm", "--until=2026-03-02"]);
        assert!(filtered.contains("armtap's log"), "{filtered}");
        assert!(filtered.contains("--until 2026-03-02T00:00:00Z --writer azurerm"), "{filtered}");
    }
}

#[test]
fn every_format_says_that_its_plan_is_stale_or_was_not_judged() {
    let (story, same) = (surge_loop(), json!({"sku_tier": "Free"}));
    let stale = story
        .plans(same.clone(), same.clone())
        .having(json!({"timestamp": story.entries[0]["startedDateTime"]}));
    let foreign =
        story.then_plans(&[change("azurerm_thing.it", &cluster("other"), same.clone(), same)]);
    for format in FORMATS {
        for (plan, words) in [(&stale, "older than the write"), (&foreign, "so it was not judged")]
        {
            let report = in_one_line(plan.report(&["--format", format]));
            assert!(report.contains(words) && report.contains("plan.json"), "{format}: {report}");
        }
    }
}

#[test]
fn a_long_plan_is_folded_and_a_short_one_is_not() {
    let story = surge_loop();
    for (count, is_open) in [(2, true), (300, false)] {
        let update = |n| {
            change(&format!("azurerm_thing.it[{n}]"), &story.path, json!({"a": 1}), json!({"a": 2}))
        };
        let page = story
            .then_plans(&(0..count).map(update).collect::<Vec<_>>())
            .report(&["--format=html"])
            .out;
        assert!(page.contains(&format!("The plan’s {count} changes")));
        assert_eq!(page.contains("<details class=\"plan\" open>"), is_open);
    }
}

#[test]
fn each_option_of_a_long_command_has_its_own_line_in_markdown() {
    let limited =
        properties(json!({"apiServerAccessProfile": {"authorizedIPRanges": ["192.0.2.0/24"]}}));
    let story = Scenario::aks().creates(&limited, &limited).loops(&properties(json!({})), &limited);
    let report = story.armtap(&["report", "--format=markdown"]).out;
    assert!(report.contains("\\\n  --api-server-authorized-ip-ranges"), "{report}");
}
