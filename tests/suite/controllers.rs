//! Controllers as they behave: one that writes on a timer, and one that writes when it sees a difference.

use serde_json::{Value, json};

use crate::support::GROUP;
use crate::support::scenario::*;

const RANGES: &str = "properties.apiServerAccessProfile.authorizedIPRanges";

fn ranges() -> Value {
    properties(json!({"apiServerAccessProfile": {"authorizedIPRanges": ["192.0.2.0/24"]}}))
}

fn no_ranges() -> Value {
    properties(json!({"apiServerAccessProfile": {}}))
}

/// Each round sends the group again, which is out of scope, and then the resource.
fn resyncs(story: Scenario, rounds: usize, seconds: i64, sent: &Value, held: &Value) -> Scenario {
    let path = story.path.clone();
    let out_of_scope = |entry: &mut Value| {
        let tool = if entry.to_string().contains("cluster-api") { "capz" } else { "aso" };
        let writer = json!({"tool": tool, "appid": "33333333-3333-4333-8333-333333333333"});
        entry["_armtap"] = json!({"writer": writer, "request_omitted": "out-of-scope"});
        entry["request"]["headers"] = json!([]);
    };
    story.times(rounds, |story, _| {
        let group = story.after_seconds(seconds).at(GROUP).exchange("PUT", None, 200, &json!({}));
        group.but(out_of_scope).at(&path).puts(sent, held)
    })
}

#[test]
fn a_resync_is_no_loop_at_any_pace_whatever_azure_fills_in_or_respells() {
    let sent = with_pool(json!({"upgradeSettings": {}, "osSKU": "ubuntu"}));
    let held = with_pool(json!({"upgradeSettings": {"maxSurge": "10%"}, "osSKU": "Ubuntu"}));
    for agent in [ASO, CAPZ_ON_ASO] {
        let every = |seconds| {
            resyncs(Scenario::aks().by(agent).creates(&sent, &held), 6, seconds, &sent, &held)
        };
        for seconds in [120, 15 * 60, 3600] {
            assert_eq!(every(seconds).verdict(), [""; 0]);
        }
        assert_eq!(every(10).verdict(), ["warning write-loop -"]);
        let (quick, hourly) = (every(10).text(), every(3600).text());
        assert!(quick.contains("AZURE_SYNC_PERIOD") && quick.contains("Azure's limit"), "{quick}");
        assert!(hourly.contains("by design") && !hourly.contains("AZURE_SYNC_PERIOD"), "{hourly}");
    }
}

#[test]
fn a_resync_is_one_note_through_its_jitter_and_stops_warning_once_it_is_slowed() {
    let after = |pauses: &[i64]| {
        let begun = Scenario::aks().by(ASO).creates(&ranges(), &ranges());
        pauses.iter().fold(begun, |story, pause| resyncs(story, 1, *pause, &ranges(), &ranges()))
    };
    assert_eq!(after(&[600, 720, 540, 700, 620, 750]).findings().len(), 1);
    assert_eq!(after(&[10; 6]).verdict(), ["warning write-loop -"]);
    assert_eq!(after(&[10, 10, 10, 10, 10, 10, 3600]).verdict(), [""; 0]);
}

#[test]
fn an_older_export_gains_the_name_of_a_client_that_is_known_now() {
    let story = Scenario::aks().by("azsdk-python-mgmt/1 Ansible/2.19").reads(&ranges());
    let story = story
        .but(|it| it["_armtap"] = json!({"writer": {"tool": "azsdk-python-mgmt", "oid": "o"}}));
    assert_eq!(
        story.armtap(&["log", "--format=json"]).lines()[0]["writer"],
        json!({"tool": "ansible", "oid": "o"})
    );
}

#[test]
fn one_resource_that_is_written_far_more_often_than_the_others_is_not_resyncing() {
    let group = json!({"location": "westeurope"});
    let hourly = |story: Scenario, _| story.after_minutes(60).puts_at_once(&group, &group);
    let story = Scenario::aks().by(ASO).at(GROUP).times(3, hourly).at(&Scenario::aks().path);
    let story = story.loops(&ranges(), &ranges());
    assert_eq!(story.verdict(), ["error write-loop -"]);
    assert!(story.text().contains("look for what keeps changing its object"));
}

#[test]
fn a_value_that_never_takes_effect_is_a_fault_at_any_pace() {
    for seconds in [10, 120, 3600, 24 * 3600] {
        let begun = resyncs(
            Scenario::aks().by(ASO).creates(&ranges(), &ranges()),
            2,
            seconds,
            &ranges(),
            &ranges(),
        );
        let withdrawn = |rounds| resyncs(begun.clone(), rounds, seconds, &no_ranges(), &ranges());
        assert_eq!(withdrawn(1).verdict(), [format!("warning write-loop {RANGES}")]);
        assert_eq!(withdrawn(3).verdict(), [format!("error write-loop {RANGES}")]);
        assert!(withdrawn(3).text().contains("never takes effect"));

        let put_back = resyncs(withdrawn(3), 1, seconds, &ranges(), &ranges());
        assert_eq!(put_back.findings().iter().filter(|it| it["ended"] == "resolved").count(), 1);
    }
}

#[test]
fn a_change_of_pace_or_of_another_field_leaves_such_a_value_one_finding() {
    let begun = Scenario::aks().by(ASO).creates(&ranges(), &ranges());
    let story = resyncs(begun, 3, 20, &no_ranges(), &ranges());
    let story = resyncs(story, 2, 3600, &no_ranges(), &ranges());
    let tagged = |body| with(&body, json!({"tags": {"team": "a"}}));
    let story = resyncs(story, 2, 3600, &tagged(no_ranges()), &tagged(ranges()));
    assert_eq!(story.verdict(), [format!("error write-loop {RANGES}")]);
    assert_eq!(story.findings()[0]["active"], true);
}

#[test]
fn one_such_value_does_not_hide_the_next() {
    let pods = |count: u8, rest: Value| with(&with_pool(json!({"maxPods": count})), rest);
    let held = pods(30, ranges());
    let story = resyncs(Scenario::aks().by(ASO).reads(&held), 3, 3600, &pods(20, ranges()), &held);
    let finding = &resyncs(story, 1, 3600, &pods(20, no_ranges()), &held).findings()[0];
    assert_eq!(grounds(finding), format!("sure: {RANGES} kept-when-omitted withdrawn"));
    assert_eq!(finding["suspects"][1]["cause"], "rewritten");
}

#[test]
fn each_value_that_never_takes_effect_is_named_and_one_that_never_did_is_a_warning() {
    let (sent, held) =
        (properties(json!({"a": 1, "b": 1, "c": 1})), properties(json!({"a": 2, "b": 2})));
    let story = resyncs(Scenario::unknown().by(ASO).reads(&held), 4, 3600, &sent, &held);
    let finding = &story.findings()[0];
    let suspects = finding["suspects"].as_array().unwrap().iter();
    let named: Vec<_> = suspects.map(|it| format!("{} {}", it["path"], it["likely"])).collect();
    assert_eq!(named, [r#""properties.a" true"#, r#""properties.b" true"#]);
    assert_eq!(finding["severity"], "warning");
}

fn ending_after_reads(
    agent: &'static str,
    reader: &'static str,
    reads: usize,
    seconds: i64,
) -> Value {
    let round =
        |story: Scenario, _| story.after_seconds(20).reads(&ranges()).puts(&no_ranges(), &ranges());
    let story = Scenario::aks().by(agent).creates(&ranges(), &ranges()).times(4, round).by(reader);
    story.times(reads, |story, _| story.after_seconds(seconds).reads(&ranges())).findings()[0]["ended"].clone()
}

#[test]
fn a_controller_that_reads_and_no_longer_writes_ends_its_loop() {
    for agent in [CAPZ, CROSSPLANE] {
        assert_eq!(ending_after_reads(agent, agent, 4, 20), "reconciled");
        // As many as before any write; a burst; and somebody else's.
        assert_eq!(ending_after_reads(agent, agent, 1, 200), Value::Null);
        assert_eq!(ending_after_reads(agent, agent, 6, 0), Value::Null);
        assert_eq!(ending_after_reads(agent, AZ, 9, 20), Value::Null);
    }
    // A plan reads without writing, whatever it finds.
    assert_eq!(ending_after_reads(TERRAFORM, TERRAFORM, 9, 20), Value::Null);
    assert_eq!(ending_after_reads(CAPZ_ON_ASO, CAPZ_ON_ASO, 9, 20), Value::Null);
}

#[test]
fn a_loop_that_starts_again_after_such_reads_is_the_same_finding() {
    let reads =
        |story: Scenario| story.times(9, |story, _| story.after_minutes(3).reads(&ranges()));
    let story = reads(Scenario::aks().by(CAPZ).loops(&no_ranges(), &ranges()));
    assert_eq!(story.findings()[0]["ended"], "reconciled");
    let findings = story.puts(&no_ranges(), &ranges()).findings();
    assert_eq!(
        (findings.len(), &findings[0]["active"], &findings[0]["count"]),
        (1, &json!(true), &json!(4))
    );
}

#[test]
fn the_log_tells_a_cluster_from_a_network_of_the_same_name() {
    let network =
        Scenario::aks().path.replace("ContainerService/managedClusters", "Network/virtualNetworks");
    let log = Scenario::aks().reads(&ranges()).at(&network).reads(&ranges()).armtap(&["log"]).out;
    let places: Vec<_> =
        log.lines().filter_map(|line| line.split_once("shop-rg/")).map(|it| it.1).collect();
    assert_eq!(places, ["shop-aks (managedClusters)", "shop-aks (virtualNetworks)"]);
}
