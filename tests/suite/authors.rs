//! A change is laid only at the door of whoever is known to have made it, and none goes missing.

use serde_json::{Value, json};

use crate::audit::{changes, tagged};
use crate::support::scenario::*;
use crate::support::*;

fn failure() -> Value {
    json!({"status": "Failed", "error": {"code": "QuotaExceeded", "message": "No cores are left."}})
}

fn known() -> Scenario {
    Scenario::aks().reads(&tagged("a"))
}

fn listed(story: &Scenario) -> Vec<Value> {
    story.armtap(&["changes", "--format=json"]).lines()
}

#[test]
fn a_write_that_nobody_polled_is_not_credited_with_what_changed_hours_later() {
    let sent = with(&tagged("a"), with_pool(json!({"count": 2})));
    let echo = with(&sent, json!({"properties": {"provisioningState": "Updating"}}));
    let story = Scenario::aks()
        .reads(&tagged("a"))
        .exchange("PUT", Some(&sent), 200, &echo)
        .after_minutes(300)
        .reads(&with(&sent, json!({"tags": {"owner": "portal"}})));
    assert_eq!(
        changes(&story, &[]),
        [
            "changed azurerm properties.agentPoolProfiles[name=system].count",
            "changed unknown tags.owner"
        ]
    );
    let text = story.armtap(&["blame", "shop-aks", "--field=owner"]).out;
    assert!(text.contains(r#""portal" · author unknown"#), "{text}");
}

#[test]
fn an_action_is_not_credited_with_what_changed_hours_later() {
    let acted = || known().by(AZ).child("stop", |it| it.runs("POST", 200, &json!({})));
    let stopped = with(&tagged("a"), json!({"properties": {"powerState": {"code": "Stopped"}}}));
    let close = listed(&acted().reads(&stopped));
    assert_eq!((close.len(), &close[0]["action"]), (1, &json!("stop")));
    assert_eq!(close[0]["confirmed"], true);
    let late = acted().after_minutes(300).reads(&tagged("portal"));
    assert_eq!(changes(&late, &[]), ["action az", "changed unknown tags.owner"]);
}

#[test]
fn an_operation_that_failed_is_no_change() {
    let action = known().child("stop", |it| it.runs("POST", 409, &failure()));
    assert_eq!(changes(&action, &[]), [""; 0]);

    let group = known().at(GROUP).deletes_slowly(409, &failure());
    let group = group.at(&cluster("shop-aks")).after_minutes(300).reads(&tagged("a"));
    assert_eq!(changes(&group, &[]), [""; 0]);
    assert!(!group.armtap(&["blame", "shop-aks"]).out.contains("deleted"));
}

#[test]
fn a_write_that_failed_is_credited_with_what_it_did_all_the_same() {
    let made = Scenario::aks().finds_nothing().starts(&tagged("a"), &failure()).reads(&tagged("a"));
    assert_eq!(changes(&made, &[]), ["created azurerm"]);

    let elsewhere = with(&tagged("b"), json!({"tags": {"team": "x"}}));
    let changed = known().starts(&tagged("b"), &failure()).reads(&elsewhere);
    assert_eq!(changes(&changed, &[]), ["changed azurerm tags.owner", "changed unknown tags.team"]);
}

#[test]
fn a_creation_has_the_values_that_azure_held() {
    let sent = with(&tagged("a"), json!({"tags": {"dropped": "x"}}));
    let fields = listed(&Scenario::aks().creates(&sent, &tagged("b")))[0]["fields"].clone();
    let tags = fields.as_array().unwrap().iter();
    let tags: Vec<_> = tags.filter(|it| it["path"].as_str().unwrap().starts_with("tags")).collect();
    assert_eq!(tags, [&json!({"path": "tags.owner", "to": "b"})]);
}

#[test]
fn a_value_that_only_an_echo_showed_is_taken_back_when_a_read_lacks_it() {
    let echo = with(&tagged("b"), json!({"properties": {"provisioningState": "Updating"}}));
    let story = known().exchange("PUT", Some(&tagged("b")), 200, &echo);
    assert!(story.armtap(&["changes"]).out.contains(r#""b" (asked for)"#));
    let story = story.after_minutes(300).reads(&tagged("a"));
    let blame = story.armtap(&["blame", "shop-aks", "--field=owner", "--format=json"]).json();
    let values = blame["resources"][0]["fields"][0]["changes"].as_array().unwrap().clone();
    assert!(values.iter().all(|it| it["confirmed"] == false), "{blame}");
    assert_eq!(listed(&story).last().unwrap()["fields"][0]["to"], "a");
}

#[test]
fn a_deletion_that_found_nothing_is_not_credited_with_it() {
    for status in [204, 404] {
        let story = known().after_minutes(300).exchange("DELETE", None, status, &json!({}));
        assert_eq!(changes(&story, &[]), ["deleted unknown"], "{status}");
    }
    let at_once = known().exchange("DELETE", None, 204, &json!({}));
    assert_eq!(changes(&at_once, &[]), ["deleted azurerm"]);
}

#[test]
fn a_resource_that_comes_back_was_created_by_somebody() {
    let story = known().deletes().after_minutes(300).reads(&tagged("b"));
    assert_eq!(changes(&story, &[]), ["deleted azurerm", "created unknown"]);
    let text = story.armtap(&["blame", "shop-aks", "--field=owner"]).out;
    assert!(text.contains(r#""b" · author unknown"#) && !text.contains("deleted:"), "{text}");
}

#[test]
fn what_differs_after_a_gap_was_changed_by_somebody() {
    let sandbox = Sandbox::new();
    let har =
        known().after_minutes(1).reads(&tagged("a")).after_minutes(1).reads(&tagged("b")).har();
    let mut log = sandbox.piped(&["export", "-"], har).lines();
    let gap = log.len() - 2;
    log[gap]["gap"] = json!({"reason": "the queue was full", "lost": 1});
    (log[gap]["method"], log[gap]["url"]) = (json!(""), json!(""));
    let log: String = log.iter().map(|line| format!("{line}\n")).collect();
    let said = sandbox.piped(&["changes", "-"], log);
    said.expect(0, "more may have changed: 1 gap");
    assert!(
        said.out.contains("author unknown") && said.out.contains(r#""a" → "b""#),
        "{}",
        said.out
    );
}

#[test]
fn a_batch_may_hide_a_change_to_any_resource() {
    let inner = json!({"httpMethod": "DELETE", "url": cluster("shop-aks")});
    let story =
        known().at("/batch").exchange("POST", Some(&json!({"requests": [inner]})), 200, &json!({}));
    let sandbox = Sandbox::new();
    sandbox.piped(&["import", "-"], story.har()).expect(0, "imported");
    for command in [&["changes", "--resource=shop-aks"][..], &["blame", "shop-aks"]] {
        sandbox.armtap(command).expect(0, "more may have changed: 1 request to /batch");
    }
}

#[test]
fn a_pool_goes_with_its_cluster() {
    assert_eq!(changes(&known().by(AZ).deletes(), &["--resource=system"]), ["deleted az"]);
}
